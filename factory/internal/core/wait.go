package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

// logEvery is how often a wait that drags on says why.
const logEvery = 5 * time.Second

// WaitForSync waits for the informers that a Start has covered, and says which of
// them have synced.
func (f *Factory) WaitForSync(ctx context.Context) (map[config.Key]bool, error) {
	synced := map[config.Key]bool{}
	if f.refusal != nil {
		for _, e := range f.allMembers() {
			synced[e.Key] = false
		}
		return synced, f.refusal
	}
	entries := f.selectMembers(func(e *entry) bool { return e.covered })
	errs := waitForInformers(ctx, entries, (*shared.Informer).WaitForSync)
	for n, e := range entries {
		synced[e.Key] = errs[n] == nil
	}
	return synced, errors.Join(errs...)
}

// LogUnsynced gives the cause of a failed sync wait whose caller gets only booleans.
func LogUnsynced(ctx context.Context, err error) {
	if err != nil {
		klog.FromContext(ctx).Error(err, "Informer caches did not sync")
	}
}

// WaitForFresh implements factory.Lifecycle.
func (f *Factory) WaitForFresh(ctx context.Context) error {
	err := f.refusal
	if err == nil {
		err = errors.Join(waitForInformers(ctx, f.allMembers(), (*shared.Informer).WaitForFresh)...)
	}
	if err != nil {
		return fmt.Errorf("wait for fresh caches: %w", err)
	}
	return nil
}

func waitForInformers(ctx context.Context, entries []*entry, wait func(*shared.Informer, context.Context) error) []error {
	defer run.Enter().Leave()
	return waitForAll(ctx, entries, "Waiting for an informer's cache",
		func(e *entry) error { return e.informer.Progress() },
		func(e *entry) error {
			err := wait(e.informer, ctx)
			if errors.Is(err, errRemoved) {
				return nil // It is no longer one of the factory's.
			}
			return err
		})
}

// waitForAll calls wait for all the entries at once, and returns each one's error.
// Meanwhile it logs the progress of those that are left.
func waitForAll(ctx context.Context, entries []*entry, message string, progress, wait func(*entry) error) []error {
	began := time.Now()
	waited := func() time.Duration { return time.Since(began).Round(time.Millisecond) }

	errs, finished := make([]error, len(entries)), make(chan *entry)
	left := make(map[*entry]bool, len(entries))
	for n, e := range entries {
		left[e] = true
		go func() {
			defer func() { finished <- e }()
			if err := wait(e); err != nil {
				errs[n] = fmt.Errorf("%v, after %v: %w", e.Key, waited(), err)
			}
		}()
	}
	for due := time.After(logEvery); len(left) > 0; {
		select {
		case e := <-finished:
			delete(left, e)
		case <-due:
			due = time.After(logEvery)
			for e := range left {
				reason := "it has not been shown to be up to date"
				if problem := progress(e); problem != nil {
					reason = problem.Error()
				}
				klog.FromContext(ctx).Info(message, "resource", e.informer.Name(), "waited", waited(), "reason", reason)
			}
		}
	}
	return errs
}
