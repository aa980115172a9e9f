package factory_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	listers "github.com/safeinformer/safeinformer/generate/example/listers/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

var must = apitest.Must

// fixture is a generated factory with one informer, lister and handler.
type fixture struct {
	*testing.T
	server       *apitest.Server
	factory      externalversions.SharedInformerFactory
	informer     cache.SharedIndexInformer
	lister       listers.CactusLister
	calls        *apitest.Recorder
	registration cache.ResourceEventHandlerRegistration
}

// bubble runs test on a fake clock, against a server that holds a=1 and b=1.
func bubble(t *testing.T, test func(*fixture), options ...factory.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		server.Put("a", 1)
		server.Put("b", 1)
		f := newFixture(t, server.Clientset(), options...)
		f.server = server
		test(f)
	})
}

func newFixture(t *testing.T, client versioned.Interface, options ...factory.Option) *fixture {
	t.Helper()
	f := &fixture{T: t, calls: &apitest.Recorder{}}
	// The recorder tells what has left the scope from what was deleted.
	f.factory = externalversions.NewSharedInformerFactoryWithOptions(client, 0, append([]factory.Option{factory.LeftScopeAsDelete(true)}, options...)...)
	cacti := f.factory.Garden().V1().Cacti()
	f.informer, f.lister = cacti.Informer(), cacti.Lister()
	f.registration = f.handle(f.calls)
	t.Cleanup(f.factory.Shutdown) // The test's context has ended by then.
	return f
}

func (f *fixture) handle(handler cache.ResourceEventHandler) cache.ResourceEventHandlerRegistration {
	f.Helper()
	registration, err := f.informer.AddEventHandler(handler)
	must(f.T, err)
	return registration
}

// within returns a context that ends after d.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func (f *fixture) within(d time.Duration) context.Context { return within(f.T, d) }

// start starts the factory and waits for its caches.
func (f *fixture) start() {
	f.Helper()
	f.factory.StartWithContext(f.Context())
	must(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Hour)).AsError())
}

// sync is start, and forgets the handler calls and requests that it took.
func (f *fixture) sync() {
	f.Helper()
	f.start()
	synctest.Wait()
	f.calls.Take()
	if f.server != nil {
		f.server.TakeRequests()
	}
}

func (f *fixture) stop() {
	f.Helper()
	must(f.T, f.factory.Stop(f.within(time.Hour)))
}

func (f *fixture) reload(options ...factory.Option) {
	f.Helper()
	must(f.T, f.factory.Reload(f.within(time.Hour), options...))
}

// status returns that of the first informer, once the bubble is idle.
func (f *fixture) status() factory.InformerStatus {
	synctest.Wait()
	return f.factory.InformerStatus().Informers[0]
}

func (f *fixture) expectState(state factory.State, ready bool) {
	f.Helper()
	if got := f.status(); got.State != state || got.Ready != ready {
		f.Errorf("want %s with ready=%t, got\n%v", state, ready, f.factory.InformerStatus())
	}
}

func selecting(selector string) factory.Option {
	return externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector })
}

func (f *fixture) expectCalls(want ...string) {
	f.Helper()
	f.calls.Expect(f.T, want...)
}

// expectLister does not wait for anything.
func (f *fixture) expectLister(want ...string) {
	f.Helper()
	cacti, err := f.lister.List(labels.Everything())
	must(f.T, err)
	var got []string
	for _, c := range cacti {
		got = append(got, fmt.Sprintf("%s=%d", apitest.NameOf(c), c.Spec.Water))
	}
	slices.Sort(got)
	apitest.Equal(f.T, "lister", got, want...)
}

// expectRequests ignores the order, since a wait's requests run beside the watch.
func (f *fixture) expectRequests(want ...string) {
	f.Helper()
	synctest.Wait()
	got := apitest.Verbs(f.server.TakeRequests())
	slices.Sort(got)
	slices.Sort(want)
	apitest.Equal(f.T, "requests", got, want...)
}

func (f *fixture) get(name string) *gardenv1.Cactus {
	f.Helper()
	cactus, err := f.lister.Cacti(apitest.Namespace).Get(name)
	must(f.T, err)
	return cactus
}

// expectWire checks the verb and namespace of each request, in any order.
func (f *fixture) expectWire(want ...string) {
	f.Helper()
	synctest.Wait()
	var got []string
	for _, r := range f.server.TakeRequests() {
		got = append(got, strings.TrimSpace(r.Verb()+" "+r.Namespace()))
	}
	slices.Sort(got)
	apitest.Equal(f.T, "requests", got, want...)
}

// refuseIf makes the server answer the matching requests with err.
func (f *fixture) refuseIf(err *apierrors.StatusError, match func(apitest.Request) bool) {
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if match(r) {
			return apitest.Failure(err), nil
		}
		return nil, nil
	})
}

func in(namespace string) func(apitest.Request) bool {
	return func(r apitest.Request) bool { return r.Namespace() == namespace }
}

// refuse makes the server answer the verbs, or all if none is given, with err.
func (f *fixture) refuse(err *apierrors.StatusError, verbs ...string) {
	f.refuseIf(err, func(r apitest.Request) bool { return len(verbs) == 0 || slices.Contains(verbs, r.Verb()) })
}

var forbidden = apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// background runs f on a goroutine, and returns a channel that closes after it.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

func shutdownChan(r cache.ResourceEventHandlerRegistration) <-chan struct{} {
	return r.(interface{ ShutdownChan() <-chan struct{} }).ShutdownChan()
}
