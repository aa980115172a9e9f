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
	return Reload(ctx, map[*Set][]factory.Option{s: options})
}

// Reload applies options to several sets, for all of their informers or for none.
func Reload(ctx context.Context, options map[*Set][]factory.Option) error {
	defer run.Enter().Leave()

	r := reload{next: map[*Set]*config.Config{}, parts: map[*member]part{}}
	for s := range options {
		r.sets = append(r.sets, s)
		for _, m := range s.allMembers() {
			m.informer.PinSelectors()
		}
	}
	// Turns and locks are taken in this order, so two reloads cannot deadlock.
	slices.SortFunc(r.sets, func(a, b *Set) int { return cmp.Compare(a.number, b.number) })
	if err := r.run(ctx, options); err != nil {
		return fmt.Errorf("reload informers: %w", err)
	}
	return nil
}

// reload takes every informer of some sets to a new configuration.
type reload struct {
	sets  []*Set
	next  map[*Set]*config.Config
	parts map[*member]part
}

type part struct {
	*sharedinformer.Reload
	binding binding
}

func (r *reload) run(ctx context.Context, options map[*Set][]factory.Option) (err error) {
	for _, s := range r.sets {
		if !s.reloading.Take(ctx) {
			return context.Cause(ctx)
		}
		defer s.reloading.Release()
		if r.next[s], err = s.configWith(options[s]); err != nil {
			return err
		}
		warnOfIdleOptions(ctx, s.Config(), r.next[s], s.allMembers())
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
		case r.commit():
			return nil
		default:
			delay = 0
		}
	}
}

func (s *Set) configWith(options []factory.Option) (*config.Config, error) {
	if s.refusal != nil {
		return nil, fmt.Errorf("the factory was built with a %w", s.refusal)
	}
	next, err := config.Apply(*s.Config(), options)
	if err == nil && next.InformerName != s.Config().InformerName {
		err = errors.New("bad option WithInformerName: the name cannot change")
	}
	return next, err
}

// plan returns the members, and gives a part to each that has none yet.
func (r *reload) plan() (all []*member, err error) {
	for _, s := range r.sets {
		members, state := s.snapshot()
		if state == factory.ShutDown {
			return nil, errShutDown
		}
		for _, m := range members {
			if _, planned := r.parts[m]; planned {
				continue
			}
			spec, bound, err := m.spec(r.next[s])
			p := part{binding: bound}
			if err == nil {
				p.Reload, err = m.informer.NewReload(spec)
			}
			if err != nil {
				return nil, fmt.Errorf("%v: %w", m.Key, err)
			}
			r.parts[m] = p
		}
		all = append(all, members...)
	}
	return all, nil
}

// prepare works on all the members at once, up to the first failure.
func (r *reload) prepare(ctx context.Context, members []*member, barrier *sharedinformer.Barrier) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errs := waitForAll(ctx, members, "Waiting to reload an informer",
		func(m *member) error { return r.parts[m].Progress() },
		func(m *member) error {
			err := r.parts[m].Prepare(ctx, barrier)
			if err != nil {
				cancel(errAnotherFailed)
			}
			return err
		})
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errAnotherFailed) })...)
}

// commit changes every member and waits for the cut-overs, or changes none and returns false.
// It is too late for a context to matter: nil from Reload means that the stores are swapped.
func (r *reload) commit() bool {
	waits, committed := r.commitUnderLocks()
	for _, wait := range waits {
		wait()
	}
	return committed
}

// commitUnderLocks holds every set's lock, so that no member is started or added meanwhile.
func (r *reload) commitUnderLocks() (waits []func(), committed bool) {
	unprepared := func(m *member) bool {
		p, planned := r.parts[m]
		return !planned || !p.Prepared()
	}
	for _, s := range r.sets {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.state == shutDown || slices.ContainsFunc(s.members, unprepared) {
			return nil, false
		}
	}
	for _, s := range r.sets {
		s.config.Store(r.next[s])
		for _, m := range s.members {
			m.binding = r.parts[m].binding
			waits = append(waits, r.parts[m].Commit())
		}
	}
	return waits, true
}
