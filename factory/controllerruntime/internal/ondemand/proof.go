package ondemand

import (
	"context"
	"sync"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// WaitForFresh implements [sharedinformer.Loop].
func (l *Loop) WaitForFresh(ctx context.Context, since listwatch.Moment) error {
	return l.waitForAll(ctx,
		func() error { return l.selected.WaitForFresh(ctx, since) },
		func(ctx context.Context, w *watch) error { return w.waitForFresh(ctx, since) })
}

func (w *watch) waitForFresh(ctx context.Context, since listwatch.Moment) error {
	select {
	case <-w.ready:
	case <-w.answered:
	case <-ctx.Done():
	}
	if w.shownState() == nil && w.refusal.Load() != nil {
		return nil // The store has nothing from it, and its readers get the cause.
	}
	return w.inner.WaitForFresh(ctx, since)
}

// WaitForVersion implements [sharedinformer.Loop]. The watch of a name need only have the last change that
// any loop has had of its object. So a reload waits for the names that have changed meanwhile, and no others.
func (l *Loop) WaitForVersion(ctx context.Context, version string, since listwatch.Moment) error {
	return l.waitForAll(ctx,
		func() error { return l.selected.WaitForVersion(ctx, version, since) },
		func(ctx context.Context, w *watch) error {
			changed, shown := w.demand.version.Load(), w.shownState()
			replaced, _ := l.sources.config.Informer().LoopOf(w.name.Namespace).Loop.(*Loop)
			switch {
			case version == "":
				return w.waitForFresh(ctx, since)
			case replaced != nil && replaced.selected != nil: // Its selector's watch may have had a later change.
				if shown != nil && listwatch.Reached(shown.version, version) {
					return nil
				}
				return w.waitForFresh(ctx, since)
			case changed == nil, shown != nil && listwatch.Reached(shown.version, *changed):
				return nil
			default:
				return w.inner.WaitForVersion(ctx, *changed, since)
			}
		})
}

// waitForAll waits for the selector's watch and for those of the names, all at once. It returns the first error.
func (l *Loop) waitForAll(ctx context.Context, selected func() error, each func(context.Context, *watch) error) error {
	l.sources.recent.Forget() // The promise covers the names that are read later.
	watches := l.allWatches()
	errs := make([]error, len(watches)+1)
	var waiting sync.WaitGroup
	for n, w := range watches {
		waiting.Go(func() { errs[n+1] = w.whileOpen(ctx, func(ctx context.Context) error { return each(ctx, w) }) })
	}
	if l.selected != nil {
		errs[0] = selected()
	} else {
		select {
		case <-l.listed:
		case <-ctx.Done():
			errs[0] = context.Cause(ctx)
		}
	}
	waiting.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
