package watchset

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// ReloadPhase is how far a reload has got.
type ReloadPhase int

const (
	// NoReload means that none has been proposed since the last Commit or Abort.
	NoReload ReloadPhase = iota
	// Syncing means that proposed streams list and watch beside the desired ones, and that
	// a new client is tried for those that stay.
	Syncing
	// Synced means that they all work. The desired streams still serve.
	Synced
	// CatchingUp means that the streams which are being replaced are paused, until the
	// proposed ones are as far on. Otherwise the cut-over could take objects back in time.
	CatchingUp
	// Prepared means that it can be committed. For a stopped informer that is always so.
	Prepared
	// Rejected means that it cannot work, and must be aborted.
	Rejected
	// Outdated means that a Start or a change of scope has undone its work, and that it
	// must be proposed again.
	Outdated
)

type reload struct {
	phase  ReloadPhase
	err    error // why it is Rejected
	spec   spec
	client ClientChange

	// proposed are its new streams, in the order of their IDs.
	proposed []*stream
	// leaving are the desired streams that the spec has no place for.
	leaving []*stream
	// awaited are the streams that keep it in Syncing or CatchingUp.
	awaited sets.Set[ID]
}

// holdsStore reports whether a cut-over must wait. It would show streams that the proposed
// ones have not caught up with. r may be nil.
func (r *reload) holdsStore() bool {
	return r != nil && len(r.proposed) > 0 && (r.phase == CatchingUp || r.phase == Prepared)
}

// Reload returns the phase of the reload and, if that is Rejected, the reason.
func (s *Set) Reload() (ReloadPhase, error) {
	if s.reload == nil {
		return NoReload, nil
	}
	return s.reload.phase, s.reload.err
}

// IsProposed reports whether a stream belongs to a reload that has not been committed.
func (s *Set) IsProposed(id ID) bool {
	if s.reload == nil {
		return false
	}
	_, found := slices.BinarySearchFunc(s.reload.proposed, id, func(p *stream, id ID) int { return int(p.id - id) })
	return found
}

// Proposed returns the streams for which [Set.IsProposed] is true.
func (s *Set) Proposed() []ID {
	if s.reload == nil {
		return nil
	}
	return idsOf(s.reload.proposed)
}

// Awaits reports whether the reload is waiting for a stream.
func (s *Set) Awaits(id ID) bool { return s.reload != nil && s.reload.awaited.Has(id) }

func (e Propose) happenTo(s *Set) {
	if s.reload == nil {
		next := spec{scope: e.Scope, epoch: s.spec.epoch, optional: e.Optional, clusterScoped: s.spec.clusterScoped}
		switch e.Client {
		case OtherServer:
			next.epoch.Server++
			next.clusterScoped = false
		case UnknownServer:
			next.epoch.Client++
		default:
		}
		s.reload = &reload{phase: Outdated, spec: next, client: e.Client}
	}
	r := s.reload
	switch {
	case r.phase == Rejected:
		s.enter(Rejected)
		return
	case !s.running:
		s.enter(Prepared)
		return
	case r.phase == Outdated:
		s.openProposed()
	case r.phase != Syncing:
		s.resume()
		r.awaited = nil
	}
	for _, staying := range s.desired {
		if r.awaited.Has(staying.id) {
			s.do(Probe{staying.id})
		}
	}
	s.await(Syncing)
}

func (s *Set) openProposed() {
	r := s.reload
	r.awaited = sets.Set[ID]{}
	spare := byKey(s.desired)
	for _, key := range r.spec.keys() {
		staying := spare[key]
		// A stream that has yet to list what an earlier reload asked for would hold up the
		// cut-over. It is replaced, so that this reload either waits for that list or fails.
		if staying == nil || (s.store == behind && staying.last != retry.NotInstalled && !r.spec.conditionOf(staying, staying.last).Answered) {
			proposed := s.open(Open{Key: key, Consistent: true})
			r.proposed = append(r.proposed, proposed)
			r.awaited.Insert(proposed.id)
			continue
		}
		if r.client != SameClient {
			r.awaited.Insert(staying.id)
		}
		delete(spare, key)
	}
	r.leaving = slices.DeleteFunc(slices.Clone(s.desired), func(old *stream) bool { return spare[old.key] == nil })
}

// await puts the reload in Syncing or CatchingUp, or in the phase after that if no stream
// is awaited.
func (s *Set) await(phase ReloadPhase) {
	switch {
	case len(s.reload.awaited) > 0:
		s.reload.phase = phase
	case phase == Syncing:
		s.enter(Synced)
	default:
		s.enter(Prepared)
	}
}

// enter puts the reload in a phase in which it waits for no stream.
func (s *Set) enter(phase ReloadPhase) {
	s.reload.phase, s.reload.awaited = phase, nil
	s.do(Wake{})
}

func (e Probed) happenTo(s *Set) { s.judge(Answered(e), false) }

// judge decides what an answer to a proposed stream, or to a probe, means for the reload.
func (s *Set) judge(e Answered, proposed bool) {
	r := s.reload
	if !s.Awaits(e.Stream) || r.phase != Syncing {
		return
	}
	refused := slices.Contains([]retry.State{retry.Refused, retry.WatchRefused, retry.Forbidden, retry.WatchForbidden}, e.State)
	// Having no watch is no loss to an informer that is polling already.
	mayPoll := e.State.Polls() && ((proposed && !refused) || slices.ContainsFunc(s.desired, (*stream).polling))
	switch asker := s.streams[e.Stream]; {
	case e.State == retry.Watching, mayPoll, asker != nil && r.spec.conditionOf(asker, e.State).Excused:
		r.awaited.Delete(e.Stream)
		s.await(Syncing)
	case refused:
		s.reject(e.Err)
	}
}

func (s *Set) reject(why error) {
	s.reload.err = why
	s.dropProposed()
	s.enter(Rejected)
}

func (Pause) happenTo(s *Set) {
	r := s.reload
	if r == nil || r.phase != Synced {
		return
	}
	r.awaited = sets.Set[ID]{}
	// Another server's versions say nothing about those in the store.
	if r.client != OtherServer {
		s.pauseReplaced()
	}
	s.await(CatchingUp)
}

// pauseReplaced halts the serving streams whose namespaces proposed ones take over.
func (s *Set) pauseReplaced() {
	r := s.reload
	serving := slices.DeleteFunc(slices.Clone(r.leaving), func(old *stream) bool { return old.phase != Serving })
	byNamespace := make(map[string][]*stream, len(serving))
	for _, old := range serving {
		byNamespace[old.key.Namespace] = []*stream{old}
	}
	for _, proposed := range r.proposed {
		replaces := byNamespace[proposed.key.Namespace]
		if proposed.key.Namespace == "" {
			replaces = serving
		} else if replaces == nil {
			replaces = byNamespace[""]
		}
		for _, old := range replaces {
			if old.phase == Serving {
				old.phase = Paused
				s.do(Halt{old.id})
			}
		}
		if len(replaces) > 0 {
			r.awaited.Insert(proposed.id)
			s.do(CatchUp{proposed.id, idsOf(replaces)})
		}
	}
}

func (e CaughtUp) happenTo(s *Set) {
	if s.Awaits(e.Stream) && s.reload.phase == CatchingUp {
		s.reload.awaited.Delete(e.Stream)
		s.await(CatchingUp)
	}
}

func (Commit) happenTo(s *Set) {
	r := s.reload
	s.spec, s.reload = r.spec, nil
	if len(s.desired) == 0 {
		return
	}
	kept := sets.New(s.desired...)
	s.arrange(r.proposed)
	if !s.running {
		return
	}
	for _, desired := range s.desired {
		if r.client != SameClient && kept.Has(desired) {
			s.do(Run{desired.id})
		}
	}
	// A stream that the reload left alone may have had only a 404. That holds up the first sync
	// of a required resource, but must not keep an older scope in the store.
	if r.phase == Prepared && s.store == behind {
		s.cutOver()
	}
}

func (Abort) happenTo(s *Set) {
	if s.reload != nil {
		s.dropProposed()
		s.reload = nil
	}
}

func (s *Set) outdateReload() {
	if s.reload != nil && s.reload.phase != Rejected {
		s.dropProposed()
		s.enter(Outdated)
	}
}

func (s *Set) dropProposed() {
	s.resume()
	for _, proposed := range s.reload.proposed {
		s.retire(proposed)
	}
	s.reload.proposed, s.reload.leaving = nil, nil
}

func (s *Set) resume() {
	for _, old := range s.reload.leaving {
		if old.phase == Paused {
			old.phase = Serving
			if s.running {
				s.do(Run{old.id})
			}
		}
	}
}
