package controllerruntime_test

import (
	"context"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// slowCaller lets every other goroutine run whenever it is asked for a value, as a busy machine may.
type slowCaller struct{ context.Context }

func (c slowCaller) Value(key any) any {
	synctest.Wait()
	return c.Context.Value(key)
}

func TestACancelledCallerGetsNoNewInformerHoweverFastThatSyncs(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{})
		ctx, cancel := context.WithCancel(g.Context())
		cancel()
		if _, err := c.GetInformer(slowCaller{ctx}, &gardenv1.Cactus{}); !apierrors.IsTimeout(err) {
			g.Errorf("for a new informer the error is %v", err)
		}
		if _, err := c.GetInformer(slowCaller{ctx}, &gardenv1.Cactus{}); err != nil {
			g.Errorf("for one that has synced the error is %v", err)
		}
	})
}
