package factory_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var isTenant = labels.SelectorFromSet(labels.Set{"tenant": "true"})

// lifetime is what testing.T and rapid.T have in common.
type lifetime interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// namespaceInformer is one of client-go's, with its source.
type namespaceInformer struct {
	cache.SharedInformer
	source *cachetesting.FakeControllerSource
}

func newNamespaces(t lifetime, tenants ...string) namespaceInformer {
	source := cachetesting.NewFakeControllerSource()
	t.Cleanup(source.Broadcaster.Shutdown)
	n := namespaceInformer{cache.NewSharedInformer(source, &corev1.Namespace{}, 0), source}
	for _, name := range tenants {
		n.label(name, true)
	}
	return n
}

func (n namespaceInformer) label(name string, tenant bool) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if tenant {
		namespace.Labels = labels.Set{"tenant": "true"}
	}
	n.source.Modify(namespace)
}

func (n namespaceInformer) run(t lifetime) { untilCleanup(t, n.RunWithContext) }

// untilCleanup calls run on a goroutine, until the test ends or stop is called.
func untilCleanup(t lifetime, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := background(func() { run(ctx) })
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func follow(t lifetime, namespaces namespaceInformer, f factory.Lifecycle) (stop func()) {
	return untilCleanup(t, func(ctx context.Context) {
		if err := factory.FollowNamespaces(ctx, namespaces, isTenant, f); err != nil {
			t.Errorf("%v", err)
		}
	})
}

type reloadCounter struct {
	factory.Lifecycle
	reloads atomic.Int32
}

func (c *reloadCounter) Reload(ctx context.Context, options ...factory.Option) error {
	c.reloads.Add(1)
	return c.Lifecycle.Reload(ctx, options...)
}

func (c *reloadCounter) expect(t *testing.T, want int32) {
	t.Helper()
	synctest.Wait()
	if got := c.reloads.Swap(0); got != want {
		t.Errorf("there were %d reloads, want %d", got, want)
	}
}

func TestFollowingWaitsForTheNamespacesAndDropsTheLast(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		namespaces := newNamespaces(f, apitest.Namespace, "east")
		stop := follow(f, namespaces, f.factory)
		time.Sleep(time.Minute)
		f.expectCalls()
		f.expectRequests()

		namespaces.run(f)
		f.expectCalls("add east/c=1")
		f.expectWire("stream east")

		namespaces.source.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
		namespaces.label(apitest.Namespace, false)
		time.Sleep(time.Second)
		f.expectCalls("left a=1", "left b=1", "left east/c=1")

		namespaces.label("east", true)
		synctest.Wait()
		f.expectToTake(0, stop)
		time.Sleep(time.Hour)
		f.expectCalls()
		f.expectRequests()
	}, factory.WithOptionalNamespaces(apitest.Namespace))
}

func TestFollowingNarrowsAFactoryOfAllNamespacesInOneStep(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		namespaces := newNamespaces(f, apitest.Namespace)
		namespaces.run(f)
		follow(f, namespaces, f.factory)
		f.expectCalls("left east/c=1")
	})
}

func TestABurstOfNamespacesTakesOneReload(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.reload(factory.WithOptionalNamespaces())
		f.sync()
		namespaces, counted := newNamespaces(f), &reloadCounter{Lifecycle: f.factory}
		namespaces.run(f)
		follow(f, namespaces, counted)
		counted.expect(f.T, 0)

		f.revoke("t0050")
		for _, name := range f.namespaces {
			namespaces.label(name, true)
			time.Sleep(900 * time.Microsecond)
		}
		time.Sleep(20 * time.Millisecond)
		counted.expect(f.T, 1)
		f.expectObjects(99)
		f.expectCounts(map[string]int{apitest.StreamedList: 100, apitest.Metadata: 1})

		namespaces.label("t0001", true)
		namespaces.label("other", false)
		time.Sleep(time.Hour)
		counted.expect(f.T, 0)
	})
}

func TestANamespaceThatCannotBeReadKeepsNoOtherOut(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.reload(factory.WithOptionalNamespaces())
		f.sync()
		f.refuseIf(apierrors.NewInternalError(errors.New("oops")), in("t0003"))
		// Its lists are the program's own, so they do take tokens.
		f.reload(externalversions.WithClient(f.server.Clientset()))
		namespaces := newNamespaces(f, f.namespaces[:99]...)
		namespaces.run(f)
		follow(f, namespaces, f.factory)
		time.Sleep(10 * time.Minute)
		f.expectObjects(98)

		f.calls.Take()
		namespaces.label("t0099", true)
		namespaces.label("t0000", false)
		time.Sleep(32 * time.Second)
		f.expectCalls("left t0000/a=1", "add t0099/a=1")

		f.server.Intercept(nil)
		time.Sleep(time.Minute)
		f.expectCalls("add t0003/a=1")
	})
}

func TestFollowingRetriesAfterAnOutageAndSaysWhy(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.refuse(apierrors.NewUnauthorized("expired"))
		namespaces, counted := newNamespaces(f, apitest.Namespace), &reloadCounter{Lifecycle: f.factory}
		namespaces.run(f)
		synctest.Wait()
		ctx, lines := logged(f.within(time.Hour))
		done := background(func() { must(f.T, factory.FollowNamespaces(ctx, namespaces, isTenant, counted)) })
		time.Sleep(10 * time.Minute)
		// The first is repeated for the handler's own first call. The delay doubles from there, up to 30 seconds.
		if reloads := counted.reloads.Load(); reloads < 20 || reloads > 26 {
			f.Errorf("there were %d reloads in 10 minutes", reloads)
		}
		expectError(f.T, errors.New(<-lines), "will retry", `in namespace \"desert\"`, "expired")

		f.server.Intercept(nil)
		time.Sleep(30 * time.Second)
		f.expectCalls("add a=1", "add b=1")
		<-done
	}, factory.WithOptionalNamespaces())
}

func TestFollowingRefusesBadArguments(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		namespaces := newNamespaces(f, "east")
		namespaces.run(f)
		refuse := func(i cache.SharedInformer, s labels.Selector, l factory.Lifecycle, why string) {
			f.Helper()
			expectError(f.T, factory.FollowNamespaces(f.within(time.Hour), i, s, l), "follow namespaces: ", why)
		}
		refuse(nil, isTenant, f.factory, "the namespace informer is nil")
		refuse((*namespaceInformer)(nil), isTenant, f.factory, "the namespace informer is nil")
		refuse(namespaces, nil, f.factory, "the selector is nil")
		refuse(namespaces, isTenant, nil, "the factory is nil")
		refuse(namespaces, isTenant, (*reloadCounter)(nil), "the factory is nil")
		refuse(namespaces, isTenant, factory.Group(), "it has no members")
		refuse(f.informer, isTenant, f.factory, "not one of namespaces: it holds a *v1.Cactus")
		f.expectRequests()
		if len(f.status().Handlers) != 1 {
			f.Errorf("a handler was left behind: %v", f.status().Handlers)
		}
	})
}

func TestFollowingEndsWithAFactoryThatWasShutDown(t *testing.T) {
	bubble(t, func(f *fixture) {
		namespaces := newNamespaces(f)
		namespaces.run(f)
		var err error
		done := background(func() { err = factory.FollowNamespaces(f.within(time.Hour), namespaces, isTenant, f.factory) })
		synctest.Wait()
		f.factory.Shutdown()
		namespaces.label("east", true)
		f.expectToTake(time.Second, func() { <-done })
		expectError(f.T, err, "has been shut down")
	})
}
