package factory_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAReloadThatChangesNoSourceDoesNothing(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.reload()
		f.reload(factory.WithNamespaces("east", "desert", "east"), selecting("x!=y,water==odd"), factory.WithResync(time.Hour),
			factory.WithBacklog(3), factory.WithBackoff(time.Second, time.Minute), factory.Optional())
		f.expectRequests()
		f.expectCalls()
	}, factory.WithNamespaces("desert", "east"), selecting("water=odd,x!=y"))
}

func TestReloadComparesWhatATweakProduces(t *testing.T) {
	var selector atomic.Pointer[string]
	selector.Store(new("water=odd"))
	bubble(t, func(f *fixture) {
		f.server.Put("b", 2)
		f.sync()
		selector.Store(new("water=even"))
		f.reload()
		f.expectCalls("left a=1", "add b=2")
	}, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = *selector.Load() }))
}

func TestAFailedReloadKeepsTheSelectorOfATweakThatReadsAVariable(t *testing.T) {
	var selector atomic.Pointer[string]
	selector.Store(new("water=odd"))
	bubble(t, func(f *fixture) {
		f.sync()
		selector.Store(new("water=even"))
		f.refuse(forbidden)
		expectError(f.T, f.factory.Reload(f.Context()), "forbidden")
		f.server.Intercept(nil)
		f.server.WriteElsewhere()
		f.server.Compact()
		time.Sleep(time.Second)
		f.expectCalls()
		f.reload()
		f.expectCalls("left a=1", "left b=1")
	}, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = *selector.Load() }))
}

func TestReloadLeavesACommonNamespaceAlone(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.server.Put("west/d", 1)
		f.sync()
		common := f.get("a")
		f.reload(factory.WithNamespaces("desert", "west"))
		f.expectLister("a=1", "b=1", "west/d=1")
		f.expectCalls("left east/c=1", "add west/d=1")
		f.expectWire("stream west")
		if f.get("a") != common || f.server.OpenWatches() != 2 {
			f.Errorf("a was replaced, or %d watches are open", f.server.OpenWatches())
		}

		f.server.Put("east/c", 2)
		f.server.Delete("west/d")
		f.expectCalls("delete west/d=1")
		f.reload(factory.WithNamespaces("west"))
		f.expectCalls("left a=1", "left b=1")
		f.expectWire()
	}, factory.WithNamespaces("desert", "east"))
}

// holdBack keeps matching requests waiting until the returned function is called.
func (f *fixture) holdBack(match func(apitest.Request) bool) (release func()) {
	released := make(chan struct{})
	f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if match(r) {
			select {
			case <-released:
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		}
		return nil, nil
	})
	return func() { close(released) }
}

func TestTheOldCacheUpdatesUntilEveryNewSourceHasSynced(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.sync()
		release := f.holdBack(in("west"))
		done := background(func() { f.reload(factory.WithNamespaces("desert", "west")) })
		synctest.Wait()
		f.server.Put("a", 2)
		f.server.Put("east/c", 2)
		f.server.Delete("b")
		f.expectCalls("update a=1>2", "update east/c=1>2", "delete b=1")

		release()
		<-done
		f.expectLister("a=2")
		f.expectCalls("left east/c=2")
	})
}

// The new watch has not heard of changes that the old one has delivered.
func TestASwapNeverGoesBackInTime(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		release := f.holdBack(in("west"))
		done := background(func() { f.reload(factory.WithNamespaces("desert", "west")) })
		synctest.Wait()
		f.server.Mute(apitest.Namespace)
		f.server.Put("a", 2)
		f.server.Put("c", 1)
		f.server.Delete("b")
		f.expectCalls("update a=1>2", "add c=1", "delete b=1")

		release()
		<-done
		f.expectLister("a=2", "c=1")
		f.server.Mute()
		f.expectCalls()
	})
}

func TestARealDeletionDuringAReloadIsNotADeparture(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		release := f.holdBack(in("west"))
		done := background(func() { f.reload(factory.WithNamespaces("desert", "west"), selecting("water")) })
		synctest.Wait()
		f.server.Mute("")
		f.server.Delete("b")
		f.expectCalls()
		release()
		<-done
		f.expectCalls("delete b=1")
	})
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		err  *apierrors.StatusError
		verb string
		took time.Duration
		want string
	}{
		"403":             {forbidden, "", 0, `grant the verbs "list" and "watch" on resource "forecasts" in API group "weather.example.com" in namespace "east"`},
		"403 for watches": {forbidden, apitest.Watch, 0, "failed to watch forecasts"},
		"401":             {apierrors.NewUnauthorized("who?"), "", 0, "credentials"},
		"400":             {apierrors.NewBadRequest("field label not supported"), "", 0, "field label not supported"},
		"500":             {apierrors.NewInternalError(errors.New("oops")), "", time.Minute, "context deadline exceeded; failed to list forecasts"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.factory.Garden().V1().Greenhouses().Informer()
				must(f.T, f.factory.Weather().V1().Forecasts().Informer().SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
					f.Errorf("the error handler got %v", err)
				}))
				f.server.Put("east/c", 1)
				f.sync()
				f.refuseIf(tc.err, func(r apitest.Request) bool {
					return strings.HasSuffix(r.URL.Path, "east/forecasts") && (tc.verb == "" || r.Verb() != apitest.List)
				})

				began := time.Now()
				err := f.factory.Reload(f.within(time.Minute), factory.WithNamespaces("east"), factory.WithResync(time.Second))
				expectError(f.T, err, tc.want)
				if took := time.Since(began); took != tc.took || apierrors.ReasonForError(err) != tc.err.Status().Reason || strings.Contains(err.Error(), "Cactus") {
					f.Errorf("after %v: %v", took, err)
				}
				time.Sleep(time.Minute)
				f.server.Put("a", 2)
				f.expectCalls("update a=1>2")
				f.expectLister("a=2", "b=1")
				if status := f.factory.InformerStatus(); !status.Ready || f.server.OpenWatches() != 3 {
					f.Errorf("%d watches are open:\n%v", f.server.OpenWatches(), status)
				}
				f.server.TakeRequests()
				f.reload() // The options that failed are forgotten.
				f.expectRequests()
			}, externalversions.WithNamespace(apitest.Namespace))
		})
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	type options = []factory.Option
	cactus := &gardenv1.Cactus{}
	for want, bad := range map[string]options{
		`WithTweakListOptions: label selector "a in b"`: {selecting("a in b")},
		`WithTweakListOptions: field selector "a"`:      {externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "a" })},
		"WithNamespaces: the list is empty":             {factory.WithNamespaces()},
		"has an empty name":                             {factory.WithNamespaces("east", "")},
		`WithNamespaces: "East" is not a namespace`:     {factory.WithNamespaces("East")},
		`WithNamespace: "a/b" is not a namespace`:       {externalversions.WithNamespace("a/b")},
		`["west"] contradicts WithNamespace["east"]`:    {externalversions.WithNamespace("east"), factory.WithNamespaces("west")},
		"WithResync for *v1.Cactus: -1ns is negative":   {factory.For(cactus, factory.WithResync(-1))},
		"cannot be inside For":                          {factory.For(cactus, factory.WithMaxConcurrentLists(1))},
		"For: the object is nil":                        {factory.For(nil)},
		"factory.Resource is for dynamic factories":     {factory.For(factory.Resource(cactiResource))},
		"WithClient: the client is nil":                 {externalversions.WithClient(nil)},
		"WithBackoff: got 1m0s and 1s":                  {factory.WithBackoff(time.Minute, time.Second)},
		"WithInformerName: the name cannot change":      {externalversions.WithInformerName(&cache.InformerName{})},
	} {
		bubble(t, func(f *fixture) {
			f.sync()
			expectError(f.T, f.factory.Reload(f.Context(), append(bad, factory.Relist())...), want)
			f.reload()
			f.expectRequests()
		})
	}
}

func TestReloadOfAFactoryThatIsNotRunning(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.reload(factory.WithNamespaces("desert", "east"))
		f.sync()
		f.stop()
		f.reload(factory.WithNamespaces("desert", "west"))
		f.expectRequests()
		f.expectLister("a=1", "b=1", "east/c=1")

		f.server.Put("west/d", 1)
		f.start()
		f.expectLister("a=1", "b=1", "west/d=1")
		f.expectCalls("left east/c=1", "add west/d=1")

		f.stop()
		f.reload(factory.WithNamespaces("west"), externalversions.WithClient(f.clientWith("new")))
		f.server.TakeRequests()
		f.start()
		f.expectLister("west/d=1")
		for _, r := range f.server.TakeRequests() {
			if r.Header.Get("Authorization") != "Bearer new" {
				f.Errorf("%v had the old credentials", r.URL)
			}
		}

		f.stop()
		f.factory.Shutdown()
		expectError(f.T, f.factory.Reload(f.Context()), "shut down")
	})
}

func TestWhatHappensDuringAReload(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture){
		"stop":    (*fixture).stop,
		"restart": func(f *fixture) { f.stop(); f.factory.StartWithContext(f.Context()) },
		"request": func(f *fixture) { f.factory.Weather().V1().Forecasts().Informer(); f.start() },
		"turn": func(f *fixture) {
			if err := f.factory.Reload(f.within(time.Second), factory.Relist()); !errors.Is(err, context.DeadlineExceeded) {
				f.Errorf("a second reload got %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.server.Put("east/c", 1)
				f.sync()
				release := f.holdBack(in("east"))
				done := background(func() { f.reload(factory.WithNamespaces("east")) })
				synctest.Wait()
				meanwhile(f)
				release()
				<-done
				f.start()
				f.expectCalls("left a=1", "left b=1")
				for _, informer := range f.factory.InformerStatus().Informers {
					if len(informer.Streams) != 1 || informer.Streams[0].Namespace != "east" {
						f.Errorf("got\n%v", f.factory.InformerStatus())
					}
				}
			})
		})
	}
}

func TestAHandlerMayReload(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.calls.Hook = func(line string) {
			if line == "update b=1>2" {
				f.reload(selecting("water=even"))
			}
		}
		f.server.Put("b", 2)
		f.expectCalls("update b=1>2", "left a=1")
	})
}

// This one runs on the real clock, so that the reader is never idle.
func TestAReaderAlwaysFindsWhatIsInBothScopes(t *testing.T) {
	server := apitest.New()
	server.Put("a", 1)
	f := newFixture(t, server.Clientset())
	mirror := &apitest.Mirror{Scoped: true}
	f.handle(mirror)
	f.start()

	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	others.Go(func() {
		for seen := 0; ctx.Err() == nil; time.Sleep(10 * time.Microsecond) {
			a, err := f.lister.Cacti(apitest.Namespace).Get("a")
			if err != nil || apitest.Version(a) < seen {
				t.Errorf("after version %d: %v, %v", seen, a, err)
				return
			}
			seen = apitest.Version(a)
		}
	})
	others.Go(func() {
		for n := int32(0); ctx.Err() == nil; n++ {
			server.Put("a", 2*n+1)
			server.Put("east/c", n)
			time.Sleep(100 * time.Microsecond)
		}
	})
	scopes := []scope{{namespaces: []string{"desert"}, water: "odd"}, {namespaces: []string{"desert", "east"}, water: "odd"}, {namespaces: []string{"desert", "east"}}, {}}
	for n := range 200 {
		f.reload(scopes[n%len(scopes)].options(traits{})...)
	}
	stop()
	others.Wait()
	f.waitForFresh()
	apitest.Equal(t, "faults", mirror.Faults())
}

func TestReloadOnAFake(t *testing.T) {
	onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
		f.sync()
		f.reload(factory.WithNamespaces("east"))
		f.expectCalls("left a=1", "left b=1")
		f.reload(externalversions.WithNamespace(""))
		client.delete("a")
		f.expectCalls("add a=1", "add b=1", "delete a=1")
	})
}
