package factory_test

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	typedgardenv1 "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/scheme"
)

func (f *fixture) clientWith(token string) versioned.Interface {
	config := f.server.Config()
	config.BearerToken = token
	return versioned.NewForConfigOrDie(config)
}

func (f *fixture) acceptOnly(token string) {
	f.refuseIf(apierrors.NewUnauthorized("no"), func(r apitest.Request) bool { return r.Header.Get("Authorization") != "Bearer "+token })
}

func TestNewCredentialsResume(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.acceptOnly("new")
		if err := f.factory.Reload(f.Context(), externalversions.WithClient(f.clientWith("wrong"))); !apierrors.IsUnauthorized(err) {
			f.Errorf("got %v", err)
		}
		f.server.Disconnect()
		f.server.Put("a", 2)
		f.expectState(factory.Retrying, true)
		f.server.TakeRequests()

		f.reload(externalversions.WithClient(f.clientWith("new")))
		f.expectCalls("update a=1>2")
		for _, r := range f.server.TakeRequests() {
			if r.Verb() != apitest.Watch && r.Param("limit") != "1" {
				f.Errorf("%v moves objects", r.URL)
			}
		}
		f.expectState(factory.Watching, true)
	})
}

func TestAnErrorHandlerMayRotateTheToken(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {
			f.reload(externalversions.WithClient(f.clientWith("new")), selecting("water"))
		}))
		f.acceptOnly("new")
		f.start()
		f.expectLister("a=1", "b=1")
	})
}

func TestAnotherServerIsRelisted(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("gone", 1)
		f.sync()
		other := apitest.New()
		other.Host = "http://localhost/clusters/other"
		other.Put("a", 1) // These two have the same UIDs and versions on both servers.
		other.Put("b", 7)
		other.Put("new", 1)
		f.reload(externalversions.WithClient(other.Clientset()))
		f.expectLister("a=1", "b=7", "new=1")
		f.expectCalls("left gone=1", "update b=1>7", "add new=1")
		if f.server.OpenWatches() != 0 {
			f.Error("the old server is still watched")
		}
	})
}

func TestOptionsThatRebuildEveryObject(t *testing.T) {
	for name, option := range map[string]func(first bool) factory.Option{
		"Relist":            func(bool) factory.Option { return factory.Relist() },
		"DropManagedFields": factory.DropManagedFields,
		"WithTransform":     func(bool) factory.Option { return externalversions.WithTransform(nil) },
		"WithScheme": func(bool) factory.Option {
			registry, err := scheme.New(gardenv1.AddToScheme)
			check(err)
			return factory.WithScheme(registry)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				for water := int32(5); water <= 6; water++ {
					f.server.Tamper("a", water)
					f.reload(option(water == 5))
					f.expectLister(fmt.Sprintf("a=%d", water), "b=1")
				}
				f.expectCalls("update a=1>5", "update a=5>6")
			})
		})
	}
}

// withTens sets the tens of the water. client-go may transform an object twice.
func withTens(tens int32) cache.TransformFunc {
	return func(obj any) (any, error) {
		spec := &obj.(*gardenv1.Cactus).Spec
		spec.Water = 10*tens + spec.Water%10
		return obj, nil
	}
}

func TestTheLatestTransformWins(t *testing.T) {
	bubble(t, func(f *fixture) {
		must(f.T, f.informer.SetTransform(withTens(2)))
		f.sync()
		f.reload(selecting("water"))
		f.expectLister("a=21", "b=21")
		f.reload(externalversions.WithTransform(withTens(3)))
		f.expectCalls("update a=21>31", "update b=21>31")
		f.reload(externalversions.WithTransform(nil))
		f.expectLister("a=1", "b=1")
	}, externalversions.WithTransform(withTens(1)))
}

func TestAReloadToASchemeWithoutTheKindFails(t *testing.T) {
	registry, err := scheme.New(weatherv1.AddToScheme)
	must(t, err)
	bubble(t, func(f *fixture) {
		f.sync()
		expectError(f.T, f.factory.Reload(f.Context(), factory.WithScheme(registry)), "scheme lacks *v1.Cactus")
		f.expectState(factory.Watching, true)
	})
}

func TestHandlersFollowANewResyncPeriod(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Delete("b")
		never, own := &apitest.Recorder{}, &apitest.Recorder{}
		for recorder, period := range map[*apitest.Recorder]time.Duration{never: 0, own: 20 * time.Second} {
			_, err := f.informer.AddEventHandlerWithResyncPeriod(recorder, period)
			must(f.T, err)
		}
		f.sync()
		never.Take()
		own.Take()
		count := func(period time.Duration) [3]int {
			f.reload(factory.WithResync(period))
			time.Sleep(time.Minute + time.Second)
			synctest.Wait()
			return [3]int{len(f.calls.Take()), len(own.Take()), len(never.Take())}
		}
		if got := count(10 * time.Second); got != [3]int{6, 3, 0} {
			f.Errorf("from 0 to 10s: %v resyncs", got)
		}
		if got := count(0); got != [3]int{0, 3, 0} {
			f.Errorf("back to 0: %v resyncs", got)
		}
	})
}

func TestManagedFieldsAreDroppedBeforeTheTransform(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Rewrite(func(body []byte) []byte {
			return bytes.ReplaceAll(body, []byte(`"uid":`), []byte(`"managedFields":[{"manager":"kubectl"}],"uid":`))
		})
		f.sync()
		wrapped := wrappedClientset{f.server.Clientset(), func(c typedgardenv1.CactusInterface) typedgardenv1.CactusInterface {
			return selectingWatch{c}
		}}
		for _, client := range []versioned.Interface{f.server.Clientset(), wrapped} {
			for drop, want := range map[bool]int32{false: 1, true: 0} {
				f.reload(externalversions.WithClient(client), factory.DropManagedFields(drop), externalversions.WithTransform(func(obj any) (any, error) {
					cactus := obj.(*gardenv1.Cactus)
					cactus.Spec.Water = int32(len(cactus.ManagedFields))
					return cactus, nil
				}))
				if got := f.get("a").Spec.Water; got != want {
					f.Errorf("%T, drop=%t: the transform saw %d managers", client, drop, got)
				}
			}
		}
	})
}

func TestAWaitNeverUsesTheCredentialsOfAnEndedRun(t *testing.T) {
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		must(f.T, f.informer.SetTransform(func(obj any) (any, error) {
			if obj.(*gardenv1.Cactus).Spec.Water == 2 {
				<-release // The next run queues behind this one.
			}
			return obj, nil
		}))
		f.sync()
		f.server.Put("a", 2)
		synctest.Wait()
		expectError(f.T, f.factory.Stop(f.within(time.Second)), "transform")
		f.reload(externalversions.WithClient(f.clientWith("new")))
		f.factory.StartWithContext(f.Context())
		fresh := background(f.waitForFresh)
		time.Sleep(time.Minute)
		f.expectRequests()
		close(release)
		<-fresh
		f.expectLister("a=2", "b=1")
	})
}

func TestARefusedReloadKeepsTheSelectorOfATweakThatReadsAVariable(t *testing.T) {
	for name, tc := range map[string]struct {
		selector string
		options  []factory.Option
		ended    bool
		want     string
	}{
		"a bad option":     {selector: "water=even", options: []factory.Option{factory.WithNamespaces("NO")}, want: "not a namespace"},
		"an ended context": {selector: "water=even", ended: true, want: "canceled"},
		"a bad selector":   {selector: "water in", want: `label selector "water in"`},
	} {
		t.Run(name, func(t *testing.T) {
			var selector atomic.Pointer[string]
			selector.Store(new("water=odd"))
			bubble(t, func(f *fixture) {
				f.sync()
				ctx, cancel := context.WithCancel(f.Context())
				defer cancel()
				if selector.Store(&tc.selector); tc.ended {
					cancel()
				}
				expectError(f.T, f.factory.Reload(ctx, tc.options...), tc.want)
				f.server.WriteElsewhere()
				f.server.Compact()
				time.Sleep(time.Minute)
				f.server.Put("a", 3)
				f.expectCalls("update a=1>3")
			}, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = *selector.Load() }))
		})
	}
}
