package controllerruntime_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestOneNamespaceHoldsUpNoReadInAnother(t *testing.T) {
	inB := func(r apitest.Request) bool { return r.Namespace() == "b" }
	for fault, strike := range map[string]func(*garden){
		"refused": func(g *garden) { g.forbid(inB) },
		"silent": func(g *garden) {
			g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
				if inB(r) {
					<-r.Context().Done()
				}
				return nil, r.Context().Err()
			})
		},
	} {
		for name, build := range map[string]cache.NewCacheFunc{"stock": cache.New, "ours": controllerruntime.NewCache} {
			t.Run(fault+"/"+name, func(t *testing.T) {
				inGarden(t, func(g *garden) {
					strike(g)
					c := g.newCache(build, cache.Options{DefaultNamespaces: inNamespaces("a", "b", "c")})
					must(g.T, c.IndexField(g.Context(), &gardenv1.Cactus{}, "water", func(obj client.Object) []string {
						return []string{fmt.Sprint(obj.(*gardenv1.Cactus).Spec.Water)}
					}))
					g.start(c)
					began := time.Now()
					if must(g.T, g.get(c, "a/one")); time.Since(began) > 3*time.Second {
						g.Errorf("the read took %v", time.Since(began))
					}
					g.server.Put("a/three", 3)
					g.server.Delete("a/one")
					settle(time.Second)
					g.expectNamespaceA(c)
					must(g.T, g.get(c, "c/one"))

					g.server.Intercept(nil)
					settle(time.Hour)
					if name == "ours" { // client-go waits for ever for a silent server.
						must(g.T, g.get(c, "b/one"))
					}
					g.expectNamespaceA(c)
				})
			})
		}
	}
}

// expectNamespaceA checks that every kind of read finds two and three, and not one.
func (g *garden) expectNamespaceA(c client.Reader) {
	g.Helper()
	if err := g.get(c, "a/one"); !apierrors.IsNotFound(err) {
		g.Errorf("a deleted object gave %v", err)
	}
	must(g.T, g.get(c, "a/three"))
	inA := client.InNamespace("a")
	apitest.Equal(g.T, "the namespace", g.keys(c, &gardenv1.CactusList{}, inA), "a/three", "a/two")
	apitest.Equal(g.T, "by label", g.keys(c, &gardenv1.CactusList{}, inA, client.MatchingLabels{"water": "odd"}), "a/three")
	apitest.Equal(g.T, "by field", g.keys(c, &gardenv1.CactusList{}, inA, client.MatchingFields{"water": "2"}), "a/two")
}

func TestAReadThatNeedsARefusedNamespaceStillFails(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.forbid(func(r apitest.Request) bool { return r.Namespace() == "b" })
		c, _ := g.running(cache.Options{DefaultNamespaces: inNamespaces("a", "b", "c")})
		must(g.T, g.get(c, "a/one"))
		g.server.TakeRequests()
		if must(g.T, g.get(c, "a/two")); len(g.server.TakeRequests()) > 0 {
			g.Error("a second read made a request")
		}
		ctx, cancel := context.WithTimeout(g.Context(), time.Hour)
		defer cancel()
		for _, err := range []error{g.get(c, "b/one"), c.List(ctx, &gardenv1.CactusList{})} {
			if !apierrors.IsForbidden(err) {
				g.Errorf("got %v, want the 403", err)
			}
		}
		must(g.T, g.get(c, "c/one")) // The first read there comes after the timeout.
	})
}
