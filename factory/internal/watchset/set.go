package watchset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// progress is how the store relates to the desired streams.
type progress int

const (
	// unsynced: there has been no cut-over.
	unsynced progress = iota
	// behind: the store shows streams that were desired earlier.
	behind
	// current: it shows the desired ones.
	current
)

// Set is the streams of one informer.
type Set struct {
	spec    spec
	running bool

	streams map[ID]*stream // all but the retired
	desired []*stream      // empty until the first Start
	store   progress
	reload  *reload // nil if there is none

	lastID  ID
	actions []Action // of the step in progress
}

// New returns a set that has no streams until its first [Start].
func New(scope Scope, optional bool) Set { return Set{spec: spec{scope: scope, optional: optional}} }

// Step takes an event, and returns what is to be done about it.
func (s *Set) Step(event Event) []Action {
	s.actions = nil
	event.happenTo(s)
	s.cutOverIfReady()
	return s.actions
}

func (s *Set) do(action Action) { s.actions = append(s.actions, action) }

func (Start) happenTo(s *Set) {
	if len(s.desired) == 0 {
		s.arrange(nil)
	}
	s.running = true
	s.outdateReload()
	for _, desired := range s.desired {
		s.do(Run{desired.id})
	}
}

func (Stop) happenTo(s *Set) {
	s.running = false
	if s.reload != nil && s.reload.phase != Rejected {
		// The proposed streams would fall behind. The next Start opens new ones.
		s.dropProposed()
		s.enter(Prepared)
	}
}

func (e Listed) happenTo(s *Set) {
	if lister := s.streams[e.Stream]; lister != nil {
		lister.listed = true
		if lister.phase == Listing {
			lister.phase = Staged
		}
	}
}

func (e Answered) happenTo(s *Set) {
	asker := s.streams[e.Stream]
	if asker == nil {
		return
	}
	asker.last = e.State
	switch own := s.specOf(e.Stream); {
	case e.State == retry.ClusterScoped && !own.clusterScoped:
		s.changeScope(own.epoch, true)
	case e.State == retry.NotInstalled && asker.listed && own.clusterScoped:
		// The resource is gone. It may come back with namespaces, and must not then be read in all.
		s.changeScope(own.epoch, false)
	case s.IsProposed(e.Stream):
		s.judge(e, true)
	}
}

func (e Namespaced) happenTo(s *Set) {
	if s.TakesForClusterScoped(e.Stream) {
		s.changeScope(s.specOf(e.Stream).epoch, false)
	}
}

// TakesForClusterScoped reports whether a stream's resource has no namespaces, for all that its server has said.
func (s *Set) TakesForClusterScoped(id ID) bool {
	return s.streams[id] != nil && s.specOf(id).clusterScoped
}

func (s *Set) specOf(id ID) *spec {
	if s.IsProposed(id) {
		return &s.reload.spec
	}
	return &s.spec
}

func (e CannotRun) happenTo(s *Set) {
	if s.IsProposed(e.Stream) {
		s.reject(e.Err)
	} else if failed := s.streams[e.Stream]; failed != nil {
		failed.last = retry.Failing
		s.do(Fail{e.Err})
	}
}

// changeScope applies what one server has said to the specs that read from it.
func (s *Set) changeScope(epoch Epoch, clusterScoped bool) {
	if s.reload != nil && s.reload.phase == Prepared {
		return // It may be committed at any moment. The stream will get the same answer again.
	}
	if s.reload != nil && s.reload.spec.epoch == epoch {
		s.reload.spec.clusterScoped = clusterScoped
	}
	s.outdateReload()
	if s.spec.epoch == epoch {
		s.spec.clusterScoped = clusterScoped
		if _, readsAll := s.spec.scope[metav1.NamespaceAll]; !clusterScoped && !readsAll {
			s.do(Obsolete{s.desired[0].id})
		}
		s.arrange(nil)
	}
}

// arrange makes the streams that the spec calls for the desired ones. It takes proposed ones,
// keeps those that it can, and opens the rest.
func (s *Set) arrange(proposed []*stream) {
	had := slices.Concat(s.desired, proposed)
	spare := byKey(had)
	var desired []*stream
	for _, key := range s.spec.keys() {
		next := spare[key]
		if next == nil {
			next = s.open(Open{Key: key, Consistent: s.store != unsynced})
		}
		desired = append(desired, next)
	}
	staying := sets.New(desired...)
	for _, old := range had {
		if !staying.Has(old) {
			s.retire(old)
		}
	}
	if !slices.Equal(desired, s.desired) {
		s.desired, s.store = desired, min(s.store, behind)
		s.do(Desire{idsOf(desired)})
	}
}

func (s *Set) open(how Open) *stream {
	if s.streams == nil {
		s.streams = map[ID]*stream{}
	}
	s.lastID++
	how.Stream = s.lastID
	s.streams[how.Stream] = &stream{id: how.Stream, key: how.Key}
	s.do(how)
	if s.running {
		s.do(Run{how.Stream})
	}
	return s.streams[how.Stream]
}

func (s *Set) retire(old *stream) {
	old.phase = Retired
	delete(s.streams, old.id)
	s.do(Retire{old.id})
}

// cutOverIfReady ends every step.
func (s *Set) cutOverIfReady() {
	holdsUp := func(desired *stream) bool { return !s.spec.conditionOf(desired, desired.last).Answered }
	if s.running && s.store != current && !s.reload.holdsStore() && !slices.ContainsFunc(s.desired, holdsUp) {
		s.cutOver()
	}
}

func (s *Set) cutOver() {
	for _, desired := range s.desired {
		desired.phase = Serving
	}
	s.store = current
	s.do(CutOver{})
}
