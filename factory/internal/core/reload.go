package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

// firstPause is how long old feeds may stand still while new ones catch up. It
// doubles for each further try.
const firstPause = 10 * time.Second

var (
	errShutDown = errors.New("the factory has been shut down")
	errStale    = errors.New("an informer was started meanwhile")
)

// Reload implements factory.Lifecycle.
func (f *Factory) Reload(ctx context.Context, options ...factory.Option) error {
	defer run.Enter().Leave()

	for _, e := range f.allMembers() {
		e.informer.Pin()
	}
	var err error
	hadTurn := false
	f.reloading.Do(ctx, func(ctx context.Context) { hadTurn, err = true, f.reload(ctx, options) })
	if !hadTurn {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("reload informers: %w", err)
	}
	return nil
}

func (f *Factory) reload(ctx context.Context, options []factory.Option) error {
	if f.refusal != nil {
		return fmt.Errorf("the factory was built with a %w", f.refusal)
	}
	next, err := config.Apply(*f.Config(), options)
	if err != nil {
		return err
	}
	if next.InformerName != f.Config().InformerName {
		return errors.New("bad option WithInformerName: the name cannot change")
	}
	for {
		if err := (&reload{Factory: f, next: next, parts: map[*entry]part{}}).try(ctx); !errors.Is(err, errStale) {
			return err
		}
	}
}

// reload is one try at taking every informer to a new configuration.
type reload struct {
	*Factory
	next  *config.Config
	parts map[*entry]part
}

type part struct {
	*shared.Change
	binding binding
}

func (r *reload) try(ctx context.Context) error {
	defer func() {
		for _, p := range r.parts {
			p.Close()
		}
	}()
	var swapped []<-chan struct{}
	var busy []*entry
	// An informer that is requested meanwhile makes another round.
	for committed := false; !committed; {
		more, err := r.prepare()
		if err == nil && len(more) > 0 {
			r.resume(busy) // A sync may take any time.
			busy = append(busy, more...)
			if err = r.each(ctx, more, (*shared.Change).Sync); err == nil {
				err = r.catchUp(ctx, busy)
			}
		}
		if err == nil {
			swapped, committed, err = r.commit(ctx)
		}
		if err != nil {
			return err
		}
	}
	for _, done := range swapped {
		select {
		case <-done:
		case <-ctx.Done(): // It is too late to fail.
		}
	}
	return nil
}

// prepare plans for the members that have no part yet, and returns those of them
// that need requests.
func (r *reload) prepare() (busy []*entry, err error) {
	r.mu.Lock()
	members, shutDown := slices.Clone(r.members), r.shutDown
	r.mu.Unlock()
	if shutDown {
		return nil, errShutDown
	}
	for _, e := range members {
		if _, planned := r.parts[e]; planned {
			continue
		}
		spec, bound, err := e.spec(r.next)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", e.Key, err)
		}
		if r.parts[e] = (part{e.informer.Prepare(spec), bound}); !r.parts[e].Idle() {
			busy = append(busy, e)
		}
	}
	return busy, nil
}

var errAnotherFailed = errors.New("another informer failed")

// each takes one step for all the entries at once, up to the first failure.
func (r *reload) each(ctx context.Context, entries []*entry, step func(*shared.Change, context.Context) error) error {
	steps, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errs := waitForAll(steps, entries, "Waiting to reload an informer",
		func(e *entry) error { return r.parts[e].Progress() },
		func(e *entry) error {
			err := step(r.parts[e].Change, steps)
			if err != nil {
				cancel(errAnotherFailed)
			}
			return err
		})
	if err := errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errAnotherFailed) })...); err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e *entry) bool { return r.parts[e].Stale() }) {
		return errStale
	}
	return nil
}

// catchUp does not leave the old feeds paused while new ones are in trouble.
func (r *reload) catchUp(ctx context.Context, entries []*entry) error {
	for pause := firstPause; ; pause *= 2 {
		paused, cancel := context.WithTimeout(ctx, pause)
		err := r.each(paused, entries, (*shared.Change).CatchUp)
		overdue := paused.Err() != nil
		cancel()
		if err == nil || !overdue || ctx.Err() != nil {
			return err
		}
		r.resume(entries)
		rest, cancel := context.WithTimeout(ctx, firstPause)
		for _, e := range entries {
			r.parts[e].Rest(rest)
		}
		cancel()
		if ctx.Err() != nil {
			return fmt.Errorf("%w; before that: %w", context.Cause(ctx), err)
		}
	}
}

func (r *reload) resume(entries []*entry) {
	for _, e := range entries {
		r.parts[e].Resume()
	}
}

// commit changes all members or none. Under the lock, none can be started or added.
func (r *reload) commit(ctx context.Context) (swapped []<-chan struct{}, committed bool, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shutDown {
		return nil, false, errShutDown
	}
	for _, e := range r.members {
		if p, planned := r.parts[e]; !planned {
			return nil, false, nil
		} else if p.Stale() {
			return nil, false, errStale
		}
	}
	r.config.Store(r.next)
	for _, e := range r.members {
		e.binding = r.parts[e].binding
		swapped = append(swapped, r.parts[e].Commit())
	}
	return swapped, true, nil
}
