package informer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// startPatience is how long an informer that is not running gets, as after "go informer.Run(stop)".
const startPatience = 5 * time.Second

// provable is an informer of ours, or a view of one.
type provable interface {
	Name() string
	HasStarted() bool
	IsStopped() bool
	WasRetired() bool
	WaitForFresh(context.Context) error
}

// WaitForFresh returns nil once each informer's store holds at least what the server held at the call.
// It takes the place of a wait on HasSynced, which stays true while a store grows stale, in code that
// is handed informers and not their factory. It does not wait for handlers.
//
// It fails if ctx ends, if an informer stops meanwhile or does not start within five seconds, or if
// one is not from this module. The error names each such informer and wraps the cause.
func WaitForFresh(ctx context.Context, informers ...cache.SharedInformer) error {
	defer run.Enter().Leave()
	all := make([]provable, len(informers))
	for n, i := range informers {
		own, err := unwrap(i)
		if err != nil {
			return fmt.Errorf("wait for fresh caches: informer %d: %w", n+1, err)
		}
		all[n] = own
		if view, ok := sharedinformer.UnwrapView(i.(cache.SharedIndexInformer)); ok {
			all[n] = view
		}
	}
	errs := make([]error, len(all))
	var waiting sync.WaitGroup
	for n, i := range all {
		waiting.Go(func() {
			// If it does not start, WaitForFresh has the error.
			_ = wait.PollUntilContextTimeout(ctx, time.Millisecond, startPatience, true, func(context.Context) (bool, error) {
				return (i.HasStarted() && !i.IsStopped()) || i.WasRetired(), nil
			})
			if err := i.WaitForFresh(ctx); err != nil {
				errs[n] = fmt.Errorf("wait for a fresh cache of %s: %w", i.Name(), err)
			}
		})
	}
	waiting.Wait()
	return errors.Join(errs...)
}
