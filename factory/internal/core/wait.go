package core

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// WaitForSync waits for the informers that a Start has covered.
func (f *Factory) WaitForSync(ctx context.Context) cache.SyncResult {
	if err := f.config.err(); err != nil {
		result := cache.SyncResult{Err: err, Synced: map[reflect.Type]bool{}}
		for _, e := range f.selectMembers(func(*entry) bool { return true }) {
			result.Synced[e.kind] = false
		}
		return result
	}
	return waitForAll(ctx, f.selectMembers(func(e *entry) bool { return e.covered }), member.WaitForSync)
}

// WaitForFresh waits until every store holds at least what the server holds now.
func (f *Factory) WaitForFresh(ctx context.Context) error {
	err := f.config.err()
	if err == nil {
		err = waitForAll(ctx, f.selectMembers(func(*entry) bool { return true }), member.WaitForFresh).Err
	}
	if err != nil {
		return fmt.Errorf("wait for fresh caches: %w", err)
	}
	return nil
}

func (f *Factory) selectMembers(want func(*entry) bool) (selected []*entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.members {
		if want(e) {
			selected = append(selected, e)
		}
	}
	return selected
}

func waitForAll(ctx context.Context, entries []*entry, wait func(member, context.Context) error) cache.SyncResult {
	defer run.Enter().Leave()

	errs := make([]error, len(entries))
	var waits sync.WaitGroup
	for n, e := range entries {
		waits.Go(func() {
			if err := wait(e.member, ctx); err != nil {
				errs[n] = fmt.Errorf("%v: %w", e.kind, err)
			}
		})
	}
	waits.Wait()

	result := cache.SyncResult{Err: errors.Join(errs...), Synced: make(map[reflect.Type]bool, len(entries))}
	for n, e := range entries {
		result.Synced[e.kind] = errs[n] == nil
	}
	return result
}
