package factory_test

import (
	"context"
	"sync"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// A reload pauses the feed whose error handler it was called from.
func TestAnErrorHandlerMayReloadWithItsOwnContext(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){"ours": func(*fixture) {}, "stock": func(f *fixture) { f.useStock(asItIs) }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				prepare(f)
				var once sync.Once
				result := make(chan error, 1)
				must(f.T, f.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, _ error) {
					once.Do(func() {
						result <- f.factory.Reload(ctx, externalversions.WithClient(f.clientWith("new")), selecting("water"))
					})
				}))
				f.acceptOnly("new")
				f.factory.StartWithContext(f.Context())
				must(f.T, <-result)
				f.expectLister("a=1", "b=1")
			})
		})
	}
}
