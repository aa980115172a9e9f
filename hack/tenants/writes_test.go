package tenants

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// typedClient is the part of a generated client that writes.
type typedClient[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// ownWrites counts writes, and those whose reply came before the store showed them.
type ownWrites struct{ all, ahead atomic.Int64 }

// liveOnce creates an object, patches it three times and deletes it. It waits for each
// write, and then reads the store.
func liveOnce[T metav1.Object](ctx context.Context, client typedClient[T], i cache.SharedInformer, blank T, count *ownWrites) error {
	key := cache.MetaObjectToName(blank).String()
	stored := func() string {
		if obj, exists, err := i.GetStore().GetByKey(key); err == nil && exists {
			return obj.(T).GetResourceVersion()
		}
		return "none"
	}
	check := func(obj T, want string, wait func(context.Context, cache.SharedInformer, metav1.Object) error) error {
		if count.all.Add(1); stored() != want {
			count.ahead.Add(1)
		}
		if err := wait(ctx, i, obj); err != nil {
			return err
		}
		return same("the version of "+key+" after the wait", stored(), want)
	}

	obj, err := client.Create(ctx, blank, metav1.CreateOptions{})
	for n := 0; err == nil; n++ {
		if err = check(obj, obj.GetResourceVersion(), informer.WaitForWrite); err != nil || n == 3 {
			break
		}
		obj, err = client.Patch(ctx, obj.GetName(), types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"n":"%d"}}}`, n), metav1.PatchOptions{})
	}
	if err != nil {
		return err
	}
	if err := client.Delete(ctx, obj.GetName(), metav1.DeleteOptions{}); err != nil {
		return err
	}
	return check(obj, "none", informer.WaitForDelete)
}

func testOwnWrites(t *testing.T, s site) {
	namespaces := numbered("writer", 10)
	must(t, s.EnsureNamespaces(t.Context(), namespaces...))
	user, err := s.User(t.Context(), namespaces[0], "reader")
	must(t, err)
	for _, namespace := range namespaces {
		grant(t, user, namespace, gardenGroup, "cacti", "list", "watch")
		grant(t, user, namespace, "", "configmaps", "list", "watch")
	}
	p, config := behindProxy(t, user.Access)
	reader, scope := newClients(config), factory.WithOptionalNamespaces(namespaces...)
	garden := externalversions.NewSharedInformerFactoryWithOptions(reader.garden, 0, scope)
	core := kube.NewSharedInformerFactoryWithOptions(reader.core, 0, scope)
	t.Cleanup(garden.Shutdown)
	t.Cleanup(core.Shutdown)
	cacti, configMaps := garden.Garden().V1().Cacti().Informer(), core.Core().V1().ConfigMaps().TypedInformer()
	garden.StartWithContext(t.Context())
	core.StartWithContext(t.Context())
	awaitWatches(t, factory.Group(garden, core))

	// Watches end after five minutes at the earliest, which is more than ctx allows.
	ctx, before := bounded(t), len(p.Requests(proxy.All))
	var count ownWrites
	forEach(t, namespaces, func(namespace string) error {
		named := metav1.ObjectMeta{Namespace: namespace, Name: "again"}
		for range 10 {
			if err := liveOnce(ctx, s.garden.GardenV1().Cacti(namespace), cacti, &gardenv1.Cactus{ObjectMeta: named}, &count); err != nil {
				return err
			}
			if err := liveOnce(ctx, s.core.CoreV1().ConfigMaps(namespace), configMaps, &corev1.ConfigMap{ObjectMeta: named}, &count); err != nil {
				return err
			}
		}
		return nil
	})
	must(t, same("writes", count.all.Load(), 1000))
	for _, r := range p.Requests(proxy.All)[before:] {
		t.Errorf("the informers asked for %s?%s", r.Path, r.Query.Encode())
	}
	t.Logf("Without the wait, %d of %d reads would have been stale.", count.ahead.Load(), count.all.Load())
}
