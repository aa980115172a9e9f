package informerset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// firstPause is how long old streams may stand still while new ones catch up. If that is not
// enough, they run for as long before the next try, whose limit is twice the last one's.
const firstPause = 10 * time.Second

var (
	errShutDown      = errors.New("the factory has been shut down")
	errAnotherFailed = errors.New("another informer failed")
)

// Reload implements factory.Lifecycle.
func (s *Set) Reload(ctx context.Context, options ...factory.Option) error {
	return Reload(ctx, []*Set{s}, options)
}

// ReloadAll implements [config.Member].
func (*Set) ReloadAll(ctx context.Context, members []config.Member, options []func(*config.Config)) error {
	sets := make([]*Set, len(members))
	for n, m := range members {
		var isSet bool
		if sets[n], isSet = m.(*Set); !isSet {
			return errOnView("Reload")
		}
	}
	return Reload(ctx, sets, options)
}

// Reload applies options to several sets, for all of their informers or for none.
func Reload[O ~func(*config.Config)](ctx context.Context, sets []*Set, options []O) error {
	defer run.Enter().Leave()

	r := reload{sets: slices.Clone(sets), next: map[*Set]*config.Config{}, parts: map[*member]part{}}
	for _, s := range sets {
		for _, m := range s.allMembers() {
			m.informer.PinSelectors()
		}
	}
	// Turns and locks are taken in this order, so two reloads cannot deadlock.
	slices.SortFunc(r.sets, func(a, b *Set) int { return cmp.Compare(a.number, b.number) })
	apply := func(targets []config.Target) ([]*config.Config, error) { return config.ApplyToAll(targets, options) }
	if err := r.run(ctx, apply); err != nil {
		return fmt.Errorf("reload informers: %w", err)
	}
	return nil
}

// rebuild reloads one informer with no option, for a view that has changed its transform.
func (s *Set) rebuild(ctx context.Context, m *member) error {
	r := reload{sets: []*Set{s}, only: m, next: map[*Set]*config.Config{}, parts: map[*member]part{}}
	return r.run(ctx, func([]config.Target) ([]*config.Config, error) { return []*config.Config{s.Config()}, nil })
}

// reload takes every informer of some sets to a new configuration.
type reload struct {
	sets  []*Set
	next  map[*Set]*config.Config
	parts map[*member]part
	// only, if set, is the one member that takes part.
	only *member
}

func (r *reload) among(members []*member) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return r.only != nil && m != r.only })
}

type part struct {
	*sharedinformer.Reload
	binding binding
}

// applyFunc applies a reload's options.
type applyFunc func([]config.Target) ([]*config.Config, error)

func (r *reload) run(ctx context.Context, apply applyFunc) error {
	for _, s := range r.sets {
		if !s.reloading.Take(ctx) {
			return context.Cause(ctx)
		}
		defer s.reloading.Release()
	}
	if err := r.configure(ctx, apply); err != nil {
		return err
	}
	defer func() {
		for _, p := range r.parts {
			p.Abort()
		}
	}()

	// There is another round if the catch-up was overdue, or an informer was added or started.
	var overdue error
	for delay, limit := time.Duration(0), firstPause; ; {
		members, err := r.plan()
		if err == nil {
			err = r.prepare(ctx, members, sharedinformer.NewBarrier(len(members), delay, limit))
		}
		switch {
		case errors.Is(err, sharedinformer.ErrOverdue):
			overdue, delay, limit = err, firstPause, 2*limit
		case err != nil:
			return err
		case ctx.Err() != nil && overdue != nil:
			return fmt.Errorf("%w; before that: %w", context.Cause(ctx), overdue)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		default:
			if committed, err := r.commit(); committed || err != nil {
				return err
			}
			delay = 0
		}
	}
}

// configure works out each set's next configuration.
func (r *reload) configure(ctx context.Context, apply applyFunc) error {
	targets := make([]config.Target, len(r.sets))
	for n, s := range r.sets {
		if s.refusal != nil {
			return fmt.Errorf("the factory was built with a %w", s.refusal)
		}
		targets[n] = config.Target{Config: s.Config(), Holds: s.holds, Followed: s.followed.Load()}
	}
	next, err := apply(targets)
	if err != nil {
		return err
	}
	for n, s := range r.sets {
		if next[n].InformerName != s.Config().InformerName {
			return errors.New("bad option WithInformerName: the name cannot change")
		}
		r.next[s] = next[n]
		warnOfIdleOptions(ctx, s.Config(), next[n], s.allMembers())
	}
	return nil
}

func (s *Set) holds(kind config.Kind) bool {
	return len(s.selectMembers(func(m *member) bool { return m.Key.Kind == kind })) > 0
}

// plan returns the members, and gives a part to each that has none yet.
func (r *reload) plan() (all []*member, err error) {
	for _, s := range r.sets {
		members, state := s.snapshot()
		if state == factory.ShutDown {
			return nil, errShutDown
		}
		members = r.among(members)
		for _, m := range members {
			if _, planned := r.parts[m]; planned {
				continue
			}
			spec, bound, err := m.spec(r.next[s])
			p := part{binding: bound}
			if err == nil {
				p.Reload, err = m.informer.NewReload(spec)
			}
			if err == nil {
				r.parts[m], err = p, p.Check()
			}
			if err != nil {
				return nil, fmt.Errorf("%v: %w", m.Key, err)
			}
		}
		all = append(all, members...)
	}
	return all, nil
}

// prepare works on all the members at once, up to the first failure.
func (r *reload) prepare(ctx context.Context, members []*member, barrier *sharedinformer.Barrier) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errs := waitForAll(ctx, targetsOf(members), "Waiting to reload an informer",
		func(n int) error { return r.parts[members[n]].Progress() },
		func(n int) error {
			err := r.parts[members[n]].Prepare(ctx, barrier)
			if err != nil {
				cancel(errAnotherFailed)
			}
			return err
		})
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errAnotherFailed) })...)
}

// commit changes every member and waits for the cut-overs, or changes none and returns false.
// It is too late for a context to matter: nil from Reload means that the stores are swapped.
func (r *reload) commit() (bool, error) {
	allStored := make(chan struct{})
	cutOvers, committed, err := r.commitUnderLocks(allStored)
	for _, c := range cutOvers {
		c.WaitUntilStored()
	}
	close(allStored)
	for _, c := range cutOvers {
		c.WaitUntilPublished()
	}
	return committed, err
}

// commitUnderLocks holds every set's lock, so that no member is started or added meanwhile.
func (r *reload) commitUnderLocks(allStored <-chan struct{}) (cutOvers []sharedinformer.CutOver, committed bool, _ error) {
	unprepared := func(m *member) bool {
		p, planned := r.parts[m]
		return !planned || !p.Prepared()
	}
	for _, s := range r.sets {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.state == shutDown || slices.ContainsFunc(r.among(s.members), unprepared) {
			return nil, false, nil
		}
	}
	for _, s := range r.sets {
		for _, m := range r.among(s.members) {
			if err := r.parts[m].Seal(); err != nil {
				return nil, false, fmt.Errorf("%v: %w", m.Key, err)
			}
		}
	}
	for _, s := range r.sets {
		s.config.Store(r.next[s])
		for _, m := range r.among(s.members) {
			m.binding = r.parts[m].binding
			cutOvers = append(cutOvers, r.parts[m].Commit(allStored))
		}
	}
	return cutOvers, true, nil
}
