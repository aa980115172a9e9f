package controllerruntime_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func forMetadata(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// lateBody holds back each piece of a reply, but for those that come at once.
type lateBody struct {
	io.ReadCloser
	ctx    context.Context
	opened time.Time
	delay  *atomic.Int64
}

func (b lateBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if time.Since(b.opened) > 0 {
		select {
		case <-time.After(time.Duration(b.delay.Load())):
		case <-b.ctx.Done():
		}
	}
	return n, err
}

// lagging returns a cache whose typed watches are late. It has a handler on the metadata of cacti, and has read a/one typed.
func (g *garden) lagging(delay time.Duration, onEvent func(cache.Cache), options ...factory.Option) cache.Cache {
	g.Helper()
	var late atomic.Int64
	config := g.config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && !forMetadata(r) {
				response.Body = lateBody{response.Body, r.Context(), time.Now(), &late}
			}
			return response, err
		})
	})
	c, err := controllerruntime.NewCache(config, cache.Options{Scheme: g.scheme, Mapper: g.mapper})
	must(g.T, err)
	if len(options) > 0 {
		must(g.T, informersOf(c).Reload(g.Context(), options...))
	}
	g.start(c)
	must(g.T, g.get(c, "a/one"))
	changed := func() {
		if late.Load() > 0 {
			onEvent(c)
		}
	}
	objects, _ := representations()
	g.handle(c, objects[2], toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	settle(time.Second)
	late.Store(int64(delay))
	g.server.TakeRequests()
	return c
}

func (g *garden) describe(c client.Reader, name string) string {
	var cactus gardenv1.Cactus
	if err := c.Get(g.Context(), client.ObjectKey{Namespace: "a", Name: name}, &cactus); apierrors.IsNotFound(err) {
		return "absent"
	} else if err != nil {
		return err.Error()
	}
	return fmt.Sprint(cactus.Spec.Water)
}

func (g *garden) describeListed(c client.Reader, name string, options ...client.ListOption) string {
	var list gardenv1.CactusList
	if err := c.List(g.Context(), &list, options...); err != nil {
		return err.Error()
	}
	if at := slices.IndexFunc(list.Items, func(c gardenv1.Cactus) bool { return c.Namespace == "a" && c.Name == name }); at >= 0 {
		return fmt.Sprint(list.Items[at].Spec.Water)
	}
	return "absent"
}

// The shape of kubernetes-sigs/controller-runtime#1660.
func TestAReadIsNotBehindAnEventOfAnotherRepresentation(t *testing.T) {
	reads := map[string]func(*garden, client.Reader, string) string{
		"Get":  (*garden).describe,
		"List": func(g *garden, c client.Reader, name string) string { return g.describeListed(c, name) },
		"List in a namespace": func(g *garden, c client.Reader, name string) string {
			return g.describeListed(c, name, client.InNamespace("a"))
		},
	}
	for what, change := range map[string]struct {
		name, want string
		make       func(*apitest.Server)
	}{
		"an update":  {"one", "11", func(s *apitest.Server) { s.Put("a/one", 11) }},
		"a creation": {"three", "3", func(s *apitest.Server) { s.Put("a/three", 3) }},
		"a deletion": {"one", "absent", func(s *apitest.Server) { s.Delete("a/one") }},
	} {
		for how, read := range reads {
			t.Run(what+"/"+how, func(t *testing.T) {
				inGarden(t, func(g *garden) {
					var seen journal
					g.lagging(300*time.Millisecond, func(c cache.Cache) { seen.add(read(g, c, change.name)) })
					change.make(g.server)
					settle(time.Minute)
					seen.expect(g, change.want)
					g.expectRequests()
				})
			})
		}
	}
}

func TestAReadOnDemandIsNotBehindAnEventOfAnotherRepresentation(t *testing.T) {
	inGarden(t, func(g *garden) {
		var seen journal
		g.lagging(time.Second, func(c cache.Cache) { seen.add(g.describe(c, "one")) }, controllerruntime.OnDemand(&gardenv1.Cactus{}))
		g.server.Put("a/one", 11)
		settle(time.Minute)
		seen.expect(g, "11")
	})
}

func TestOnlyAReadOfWhatIsBehindWaits(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.lagging(time.Second, func(cache.Cache) {})
		g.server.Put("b/one", 11)
		synctest.Wait()
		began := time.Now()
		g.expectWater(c, "a/one", 1)
		g.expectNotFound(g.get(c, "b/absent"))
		apitest.Equal(g.T, "another namespace", g.keys(c, &gardenv1.CactusList{}, client.InNamespace("a")), "a/one", "a/two")
		objects, _ := representations()
		must(g.T, c.Get(g.Context(), client.ObjectKey{Namespace: "b", Name: "one"}, objects[2]))
		if time.Since(began) > 0 {
			g.Errorf("the reads took %v", time.Since(began))
		}
	})
}

func TestAListWaitsForMoreEventsThanAreKeptUnpruned(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.lagging(100*time.Millisecond, func(cache.Cache) {})
		for n := range 600 {
			g.server.Put(fmt.Sprint("d/new-", n), 1)
		}
		synctest.Wait()
		if got := len(g.keys(c, &gardenv1.CactusList{}, client.InNamespace("d"))); got != 600 {
			g.Errorf("the list has %d of 600", got)
		}
		g.expectRequests() // A watch that is moving needs no proof.
	})
}

func TestAReadBehindASilentWatchRelists(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.lagging(time.Hour, func(cache.Cache) {})
		g.server.Put("a/one", 11)
		synctest.Wait()
		g.expectWater(c, "a/one", 11)
	})
}

func TestAReadBehindABrokenWatchFailsWithTheCause(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.lagging(0, func(cache.Cache) {})
		g.breakTyped("")
		g.server.Put("a/one", 11)
		synctest.Wait()
		for _, limit := range []time.Duration{10 * time.Second, 0} {
			began := time.Now()
			if g.expectError(g.get(c, "a/one"), "handlers have heard of a later version", "the webhook is down"); time.Since(began) > limit {
				g.Errorf("the read took %v, want at most %v", time.Since(began), limit)
			}
		}
		g.expectWater(c, "a/two", 2)
		g.server.Intercept(nil)
		settle(time.Minute)
		g.expectWater(c, "a/one", 11)
	})
}

// breakTyped fails the typed watches of a namespace, or with "" the one of all.
func (g *garden) breakTyped(namespace string) {
	g.breakTypedIf(func(r apitest.Request) bool { return r.Namespace() == namespace })
}

func (g *garden) breakTypedIf(broken func(apitest.Request) bool) {
	g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if forMetadata(r.Request) || !broken(r) {
			return nil, nil
		}
		return apitest.Failure(apierrors.NewInternalError(errors.New("the webhook is down"))), nil
	})
	g.server.Disconnect()
	settle(5 * time.Second)
}

func TestAReadDoesNotWaitForASiblingThatIsOnlyIndexed(t *testing.T) {
	inGarden(t, func(g *garden) {
		c, _ := g.running(cache.Options{})
		objects, _ := representations()
		must(g.T, c.IndexField(g.Context(), objects[2], "none", func(client.Object) []string { return nil }))
		g.expectWater(c, "a/one", 1)
		g.breakTyped("")
		g.server.Put("a/one", 11)
		synctest.Wait()
		g.expectWater(c, "a/one", 1)
	})
}

func TestAStuckNamespaceFailsNoReadInAnother(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.lagging(300*time.Millisecond, func(cache.Cache) {}, factory.WithNamespaces("a", "b"))
		g.breakTyped("a")
		g.server.Put("a/one", 11)
		synctest.Wait()
		g.expectError(g.get(c, "a/one"), "the webhook is down")
		g.server.Put("b/one", 11)
		synctest.Wait()
		g.expectWater(c, "b/one", 11)
	})
}

// withStuckNames returns a lagging cache on demand that has read a/one and a/two, and whose typed watches of some names fail.
func (g *garden) withStuckNames(names ...string) cache.Cache {
	c := g.lagging(300*time.Millisecond, func(cache.Cache) {}, controllerruntime.OnDemand(&gardenv1.Cactus{}))
	g.expectWater(c, "a/two", 2)
	settle(time.Second)
	g.breakTypedIf(func(r apitest.Request) bool {
		return slices.Contains(names, strings.TrimPrefix(r.Param("fieldSelector"), "metadata.name="))
	})
	return c
}

func TestAStuckNameOnDemandFailsNoReadOfAnother(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.withStuckNames("one")
		g.server.Put("a/one", 11)
		synctest.Wait()
		g.expectError(g.get(c, "a/one"), "handlers have heard of a later version")
		g.server.Put("a/two", 12)
		synctest.Wait()
		g.expectWater(c, "a/two", 12)
	})
}

func TestStuckNamesOnDemandHoldUpOnlyTheirFirstReads(t *testing.T) {
	inGarden(t, func(g *garden) {
		c := g.withStuckNames("one", "two")
		g.server.Put("a/one", 11)
		g.server.Put("a/two", 12)
		synctest.Wait()
		var took []string
		read := func(names ...string) {
			for _, name := range names {
				began := time.Now()
				g.expectError(g.get(c, name), "handlers have heard of a later version")
				took = append(took, time.Since(began).String())
			}
		}
		read("a/one", "a/two", "a/one", "a/two")
		settle(28 * time.Second) // The failed proof is now forgotten, for both names.
		read("a/two")
		apitest.Equal(g.T, "the waits", took, "10s", "2s", "0s", "0s", "10s")
	})
}

func TestAReadDoesNotWaitForAChangeThatItsInformerKeepsOut(t *testing.T) {
	refuse := func(obj any) (any, error) {
		if cactus, typed := obj.(*gardenv1.Cactus); typed && cactus.Spec.Water > 10 {
			return nil, errors.New("too wet")
		}
		return obj, nil
	}
	for name, options := range map[string][]factory.Option{
		"set aside": {factory.SetAsideBadObjects(true), controllerruntime.WithCacheOptions(cache.Options{DefaultTransform: refuse})},
		"filtered":  {factory.WithFilter(func(obj metav1.Object) bool { _, err := refuse(obj); return err == nil })},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				c := g.lagging(0, func(cache.Cache) {}, options...)
				for _, name := range []string{"one", "new"} {
					g.server.Put("a/"+name, 11)
					synctest.Wait()
					began := time.Now()
					g.describeListed(c, name)
					if got := g.describe(c, name); got == "11" || time.Since(began) > 0 {
						g.Errorf("the reads of %s took %v, and gave %s", name, time.Since(began), got)
					}
				}
			})
		})
	}
}
