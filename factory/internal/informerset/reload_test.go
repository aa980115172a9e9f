package informerset

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/source"
)

// cluster is a server that holds a/x and b/x, and a running set that reads namespace a.
type cluster struct {
	*apitest.Server
	set      *Set
	informer cache.SharedIndexInformer
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Server: apitest.New()}
	c.Put("a/x", 1)
	c.Put("b/x", 1)
	c.set = New(c.Clientset(), 0, false, []factory.Option{factory.WithNamespaces("a")})
	c.informer = c.request(config.Typed)
	c.set.Start(t.Context())
	t.Cleanup(c.set.Shutdown)
	synctest.Wait()
	return c
}

func (c *cluster) request(representation config.Representation) cache.SharedIndexInformer {
	kind, _ := c.set.Config().KindOf(&gardenv1.Cactus{})
	return c.set.InformerFor(Request{
		Key:   config.Key{Kind: kind, Representation: representation},
		Scope: &c.set.Config().Settings,
		Construct: func(any, time.Duration) cache.SharedIndexInformer {
			return sharedinformer.New(sharedinformer.Config{
				Sources: sharedinformer.Connect(func(namespace string, _ config.ObjectOptions) (source.Source, error) {
					return source.FromTypedClient(c.Clientset().GardenV1().Cacti(namespace), source.TypedClientOptions{})
				}),
			})
		},
	})
}

func (c *cluster) expect(t *testing.T, keys ...string) {
	t.Helper()
	apitest.Equal(t, "keys", slices.Sorted(slices.Values(c.informer.GetStore().ListKeys())), keys...)
}

func reloadAll(ctx context.Context, namespace string, clusters ...*cluster) error {
	var sets []*Set
	for _, c := range clusters {
		sets = append(sets, c.set)
	}
	return Reload(ctx, sets, []factory.Option{factory.WithNamespaces(namespace)})
}

func TestSeveralSetsReloadTogetherOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, slow := newCluster(t), newCluster(t)
		answer := make(chan *http.Response)
		slow.Intercept(func(apitest.Request) (*http.Response, error) { return <-answer, nil })
		failed := make(chan error)
		go func() { failed <- reloadAll(t.Context(), "b", quick, slow) }()
		synctest.Wait()
		quick.Put("a/y", 1)
		synctest.Wait()
		quick.expect(t, "a/x", "a/y")

		slow.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))), nil
		})
		answer <- apitest.NotFound()
		if err := <-failed; !apierrors.IsForbidden(err) {
			t.Fatalf("got %v, want the 403", err)
		}
		quick.expect(t, "a/x", "a/y")
		apitest.Equal(t, "namespaces", *quick.set.Config().Namespaces, "a")

		slow.Intercept(nil)
		apitest.Must(t, reloadAll(t.Context(), "b", quick, slow))
		quick.expect(t, "b/x")
		slow.expect(t, "b/x")
	})
}

func TestConcurrentReloadsOfSeveralSetsLeaveThemAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newCluster(t), newCluster(t)
		var callers sync.WaitGroup
		for _, namespace := range slices.Repeat([]string{"a", "b"}, 20) {
			callers.Go(func() {
				if err := reloadAll(t.Context(), namespace, first, second); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		second.expect(t, first.informer.GetStore().ListKeys()...)
	})
}

func TestEachRepresentationOfAKindIsAnInformerOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		if c.request(config.Typed) != c.informer || c.request(config.Metadata) == c.informer {
			t.Error("want one informer for each representation")
		}
		apitest.Must(t, c.set.Remove(t.Context(), &gardenv1.Cactus{}))
		if left := c.set.InformerStatus().Informers; len(left) > 0 {
			t.Errorf("Remove has left %v", left)
		}
	})
}
