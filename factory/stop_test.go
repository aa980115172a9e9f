package factory_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"reflect"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var refused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func TestStopAndShutdownTakeNoTimeInAnOutage(t *testing.T) {
	for name, reply := range map[string]func(apitest.Request) (*http.Response, error){
		"refused": func(apitest.Request) (*http.Response, error) { return nil, refused },
		"403":     func(apitest.Request) (*http.Response, error) { return apitest.Failure(forbidden), nil },
		"429": func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewTooManyRequests("later", 600)), nil
		},
		"no answer": untilDone,
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				f.server.Intercept(reply)
				f.server.Disconnect()
				time.Sleep(5 * time.Minute)
				f.expectLister("a=1", "b=1")

				began := time.Now()
				f.stop()
				stop := make(chan struct{})
				f.factory.Start(stop)
				synctest.Wait()
				close(stop)
				f.factory.Shutdown()
				if waited := time.Since(began); waited != 0 {
					f.Errorf("waited for a timer: %v", waited)
				}
				f.expectCalls()
			})
		})
	}
}

func TestStopNamesWhatIsStuck(t *testing.T) {
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		defer close(release)
		f.handle(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { <-release }})
		f.sync()

		cause := errors.New("out of patience")
		ctx, cancel := context.WithTimeoutCause(f.Context(), time.Second, cause)
		defer cancel()
		err := f.factory.Stop(ctx)
		expectError(f.T, err, "handler of *v1.Cactus added at factory/main_test.go:")
		if !errors.Is(err, cause) || !f.informer.IsStopped() {
			f.Errorf("got %v, stopped=%v", err, f.informer.IsStopped())
		}
		// A later Stop still waits for it.
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "handler")
	})
}

func TestHandlersStopTheirOwnFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		var inside sync.WaitGroup
		inside.Add(3)
		release, returned := make(chan struct{}), make(chan error, 2)
		for range 2 {
			f.handle(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
				inside.Done()
				inside.Wait()
				returned <- f.factory.Stop(f.Context())
			}})
		}
		f.handle(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, _ any) {
			inside.Done()
			<-release
		}})
		f.server.Put("a", 2)
		synctest.Wait()
		if len(returned) > 0 {
			f.Fatal("Stop skipped a handler that is not in a lifecycle call")
		}
		close(release)
		must(f.T, errors.Join(<-returned, <-returned))
	})
}

func TestStopFromOutsideWaitsForAHandlerInsideALifecycleCall(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		other := newFixture(f.T, f.server.Clientset())
		release := make(chan struct{})
		other.factory.Start(release)
		f.calls.Hook = func(string) { other.factory.Shutdown() }
		f.server.Put("a", 2)
		synctest.Wait()
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "handler")
		close(release)
		f.stop()
	})
}

func TestHandlerRestartsItsFactory(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.calls.Hook = func(line string) {
			if line == "update a=1>2" {
				f.stop()
				f.server.Delete("b")
				f.start()
				f.expectLister("a=2")
			}
		}
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2", "delete b=1")
	})
}

func TestHandlersOfTwoFactoriesStopEachOther(t *testing.T) {
	bubble(t, func(f *fixture) {
		g := newFixture(f.T, f.server.Clientset())
		f.sync()
		g.sync()
		var inside, returned sync.WaitGroup
		inside.Add(2)
		returned.Add(2)
		stop := func(other *fixture) func(string) {
			return func(string) {
				defer returned.Done()
				inside.Done()
				inside.Wait()
				other.stop()
			}
		}
		f.calls.Hook, g.calls.Hook = stop(g), stop(f)
		f.server.Put("a", 2)
		returned.Wait()
		if !f.informer.IsStopped() || !g.informer.IsStopped() {
			f.Error("a factory is still running")
		}
	})
}

func TestEveryKindOfCallbackMayShutDown(t *testing.T) {
	for name, install := range map[string]func(f *fixture, callback func()) error{
		"handler": func(f *fixture, callback func()) error {
			f.calls.Hook = func(string) { callback() }
			return nil
		},
		"transform": func(f *fixture, callback func()) error {
			return f.informer.SetTransform(func(obj any) (any, error) { callback(); return obj, nil })
		},
		"index function": func(f *fixture, callback func()) error {
			return f.informer.AddIndexers(cache.Indexers{"x": func(any) ([]string, error) { callback(); return nil, nil }})
		},
		"error handler": func(f *fixture, callback func()) error {
			f.refuse(forbidden)
			return f.informer.SetWatchErrorHandler(func(*cache.Reflector, error) { callback() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				returned := false
				must(f.T, install(f, func() {
					f.stop()
					f.factory.Shutdown()
					returned = true
				}))
				f.factory.StartWithContext(f.Context())
				synctest.Wait()
				if !returned || !isClosed(shutdownChan(f.registration)) {
					f.Errorf("returned=%v, handler released=%v", returned, isClosed(shutdownChan(f.registration)))
				}
			})
		})
	}
}

func TestShutdownWaitsAndDoesNotCancel(t *testing.T) {
	bubble(t, func(f *fixture) {
		stop := make(chan struct{})
		f.factory.Start(stop)
		f.expectCalls("list a=1", "list b=1")
		first, second := background(f.factory.Shutdown), background(f.factory.Shutdown)
		synctest.Wait()
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
		if isClosed(first) || isClosed(second) || isClosed(shutdownChan(f.registration)) {
			f.Fatal("shut down while the stop channel was open")
		}
		close(stop)
		<-first
		<-second
		if !isClosed(shutdownChan(f.registration)) {
			f.Error("ShutdownChan is open after Shutdown")
		}

		f.server.TakeRequests()
		f.factory.Garden().V1().Greenhouses().Informer()
		f.factory.StartWithContext(f.Context())
		f.expectRequests()
		f.expectLister("a=2", "b=1")
		_, err := f.informer.AddEventHandler(f.calls)
		expectError(f.T, err, "stopped")
		expectError(f.T, f.factory.WaitForFresh(f.Context()), "stopped")
		f.stop()
	})
}

func TestShutdownChanStaysOpenThroughAStop(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		if isClosed(shutdownChan(f.registration)) {
			f.Fatal("closed by Stop")
		}
		must(f.T, apitest.ShutDownHandler(f.informer, f.registration))
		f.server.Put("a", 2)
		f.start()
		f.expectCalls()
	})
}

func TestInformerNameIsReleasedOnceByShutdown(t *testing.T) {
	name, err := cache.NewInformerName(t.Name())
	must(t, err)
	bubble(t, func(f *fixture) {
		f.sync()
		f.stop()
		_, err := cache.NewInformerName(t.Name())
		expectError(f.T, err, "already registered")

		f.factory.Shutdown()
		next, err := cache.NewInformerName(t.Name())
		must(f.T, err)
		defer next.Release()
		f.factory.Shutdown()
		_, err = cache.NewInformerName(t.Name())
		expectError(f.T, err, "already registered")
	}, externalversions.WithInformerName(name))
}

func TestAFactoryInformerThatIsRunDirectly(t *testing.T) {
	bubble(t, func(f *fixture) {
		ran := background(func() { f.informer.Run(nil) })
		f.expectCalls("list a=1", "list b=1")
		f.start()
		f.expectRequests(apitest.StreamedList)
		f.stop()
		<-ran

		f.server.Put("a", 2)
		f.expectCalls()
		f.start()
		f.informer.Run(nil) // It is running already, so this returns at once.
		f.expectCalls("update a=1>2")
	})
}

func TestShutdownLeavesADirectRunAlone(t *testing.T) {
	bubble(t, func(f *fixture) {
		go f.informer.RunWithContext(f.Context())
		f.expectCalls("list a=1", "list b=1")
		f.factory.Shutdown()
		f.server.Put("a", 2)
		f.expectCalls("update a=1>2")
	})
}

func TestSyncWaitCoversOnlyStartedInformers(t *testing.T) {
	bubble(t, func(f *fixture) {
		if got := f.factory.WaitForCacheSync(nil); len(got) != 0 {
			f.Errorf("before Start: %v", got)
		}
		f.start()
		f.factory.Weather().V1().Forecasts().Informer()
		if got := f.factory.WaitForCacheSync(nil); len(got) != 1 || !got[reflect.TypeOf(f.get("a"))] {
			f.Errorf("with an informer requested since: %v", got)
		}
		expectError(f.T, f.factory.WaitForFresh(f.Context()), "Forecast", "never started")
	})
}
