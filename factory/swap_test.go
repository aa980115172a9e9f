package factory_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// expectAllOrNothing checks a reload from the namespace desert to one that has only
// east/c, straight after it has returned err. cause is why its context may have ended.
func (f *fixture) expectAllOrNothing(err, cause error) {
	f.Helper()
	if err == nil {
		f.expectLister("east/c=1")
		f.expectCalls("left a=1", "left b=1", "add east/c=1")
		return
	}
	if !errors.Is(err, cause) {
		f.Errorf("got %v, want nil or %v", err, cause)
	}
	time.Sleep(time.Minute)
	f.server.Put("a", 2)
	f.expectCalls("update a=1>2")
	f.expectLister("a=2", "b=1")
}

// shortLived is a context that ends just after it has been consulted a number of times.
type shortLived struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int32
}

func (c *shortLived) count() {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
}

func (c *shortLived) Done() <-chan struct{} {
	defer c.count()
	return c.Context.Done()
}

func (c *shortLived) Err() error {
	defer c.count()
	return c.Context.Err()
}

// The context ends after each of Reload's looks at it in turn, until it outlives the call.
func TestAReloadIsAllOrNothingWheneverItsContextEnds(t *testing.T) {
	for looks, outlived := int32(1), false; !outlived && !t.Failed(); looks++ {
		bubble(t, func(f *fixture) {
			f.server.Put("east/c", 1)
			f.sync()
			ctx := &shortLived{}
			ctx.Context, ctx.cancel = context.WithCancel(f.Context())
			defer ctx.cancel()
			ctx.left.Store(looks)

			err := f.factory.Reload(ctx, factory.WithNamespaces("east"))
			outlived = ctx.left.Load() > 0
			f.expectAllOrNothing(err, context.Canceled)
			if f.Failed() {
				f.Logf("the context ended after look %d, and Reload returned %v", looks, err)
			}
		}, factory.WithNamespaces("desert"))
	}
}

// An index function runs before the store shows its object.
func TestAReloadWhoseContextEndsDuringTheSwapWaitsForIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		indexed := make(chan struct{})
		indexSlowly := sync.OnceFunc(func() {
			cancel()
			time.Sleep(time.Second)
			close(indexed)
		})
		must(f.T, f.informer.AddIndexers(cache.Indexers{"slow": func(obj any) ([]string, error) {
			if obj.(*gardenv1.Cactus).Namespace == "east" {
				indexSlowly()
			}
			return nil, nil
		}}))
		f.server.Put("east/c", 1)
		f.sync()

		err := f.factory.Reload(ctx, factory.WithNamespaces("east"))
		if err == nil && !isClosed(indexed) {
			f.Error("Reload returned nil before the store had the new object")
		}
		<-indexed
		f.expectAllOrNothing(err, context.Canceled)
	}, factory.WithNamespaces("desert"))
}

// The reload leaves the source for east as it is, and that has not listed since Start.
func TestAReloadDoesNotReturnNilWhileAnUnchangedSourceHoldsUpTheSwap(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		f.stop()
		f.reload(factory.WithNamespaces("east"))
		release := f.holdBack(in("east"))
		f.factory.StartWithContext(f.Context())

		done := background(func() {
			f.reload(factory.WithNamespaces("east", "west"))
			f.expectLister("east/c=1")
		})
		synctest.Wait()
		release()
		<-done
		f.expectCalls("left a=1", "left b=1", "add east/c=1")
	}, factory.WithNamespaces("desert"))
}
