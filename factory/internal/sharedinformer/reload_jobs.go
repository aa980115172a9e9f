package sharedinformer

import (
	"context"
	"errors"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// addProbe tries the new client for a stream that stays, until the state machine has its answer.
func (r *Reload) addProbe(s *stream) {
	d := r.driver
	stillAwaited := func(event watchset.Answered) bool {
		d.lockAndNoticeStop()
		defer d.mu.Unlock()
		d.stepLocked(watchset.Probed(event))
		return d.machine.Awaits(s.id)
	}
	r.jobs = append(r.jobs, job{s, func(ctx context.Context) error {
		err := s.loop.Probe(ctx, r.spec.Sources, func(failure *listwatch.Error) bool {
			return stillAwaited(s.answered(retry.StateAfter(failure, failure.Verb == "watch"), failure))
		})
		if _, answered := errors.AsType[*listwatch.Error](err); answered && ctx.Err() == nil {
			return nil
		}
		if err == nil {
			stillAwaited(s.answered(retry.Watching, nil))
		}
		return err
	}})
}

// addCatchUp waits until a proposed stream is as far on as the paused ones that it replaces.
func (r *Reload) addCatchUp(s *stream, replaced []*stream) {
	r.jobs = append(r.jobs, job{s, func(ctx context.Context) error {
		if version, needed := furthest(replaced, s.key.Epoch); needed {
			if err := r.waitFor(ctx, s, replaced, version); err != nil {
				return err
			}
			if version == "" {
				version = s.loop.Applied() // It has been proved fresh, so they got no further than this.
			}
			s.sink.notifiedThrough.Store(&version)
		}
		r.driver.step(ctx, watchset.CaughtUp{Stream: s.id})
		return nil
	}})
}

// waitFor waits until s has what the replaced streams had at their furthest version, or if that
// is "" until it is fresh.
func (r *Reload) waitFor(ctx context.Context, s *stream, replaced []*stream, furthest string) error {
	version := ""
	if furthest != "" {
		version = r.driver.changes.Load().latestIn(s.key.Namespace)
		for _, old := range replaced {
			if proven := old.loop.Applied(); proven != old.loop.Version() {
				version = later(version, proven) // A wait has promised that the store is this far on.
			}
		}
		if version == "" {
			return nil
		}
	}
	err := s.loop.WaitForVersion(ctx, version, r.stepped)
	if err == nil {
		s.sink.store.DropAbandoned(s.sink.stream, version)
	}
	return err
}

// furthest returns the latest version that any of the streams has applied, or "" if that
// cannot be compared with the versions of epoch. needed is false if none has had a list.
func furthest(streams []*stream, epoch watchset.Epoch) (version string, needed bool) {
	for _, s := range streams {
		switch applied := s.loop.Applied(); {
		case s.loop.Status().Lists == 0:
		case s.key.Epoch != epoch || !listwatch.Orderable(applied):
			return "", true
		case !listwatch.Reached(version, applied):
			version, needed = applied, true
		}
	}
	return version, needed
}
