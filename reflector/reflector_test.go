package reflector_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	clientscheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	typedgarden "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/reflector"
)

func TestResumeGivesOnlyWhatWasMissed(t *testing.T) {
	bubble(t, func(f fixture) {
		r := f.newReflector(f.programsListWatch())
		f.start(r.Resume)()
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.start(r.Resume)
		time.Sleep(time.Minute)
		f.expect("replace [a=1 b=1]", "update a=2", "delete b=1")
	})
}

func TestRunsDoNotOverlap(t *testing.T) {
	bubble(t, func(f fixture) {
		r := f.newReflector(f.programsListWatch())
		stop := f.start(r.RunWithContext)
		f.start(r.RunWithContext)
		f.expect("replace [a=1 b=1]")
		stop()
		f.expect("replace [a=1 b=1]")
	})
}

func TestAnOutageShowsInTheStatusAndEndsWithNoList(t *testing.T) {
	bubble(t, func(f fixture) {
		r := f.newReflector(f.programsListWatch())
		f.start(r.RunWithContext)
		time.Sleep(time.Minute)
		f.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED })
		f.server.Disconnect()
		f.server.Put("a", 2)
		time.Sleep(20 * time.Second)
		if s := r.Status(); s.Watching || time.Since(s.DownSince) != 20*time.Second || !errors.Is(s.LastError, syscall.ECONNREFUSED) {
			f.Errorf("in the outage the status is %+v", s)
		}
		f.server.Intercept(nil)
		time.Sleep(3 * time.Second)
		f.expect("replace [a=1 b=1]", "update a=2")
		if s := r.Status(); !s.Watching || s.LastError != nil || s.Lists != 1 {
			f.Errorf("after the outage the status is %+v", s)
		}
	})
}

func TestAFailedWaitGivesTheCause(t *testing.T) {
	bubble(t, func(f fixture) {
		f.server.Intercept(func(apitest.Request) (*http.Response, error) {
			return apitest.Failure(apierrors.NewUnauthorized("who are you")), nil
		})
		r := f.newReflector(f.typedListWatch())
		f.start(r.RunWithContext)
		ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
		defer cancel()
		err := r.WaitForFresh(ctx)
		if failure, ok := errors.AsType[*reflector.Error](err); !ok || failure.Verb != "list" || failure.Resource != "*v1.Cactus" || !apierrors.IsUnauthorized(err) {
			f.Errorf("got %v", err)
		}
	})
}

// Comparing names and versions would find an empty server equal to a store that looks empty.
func TestWaitForFreshListsIfTheWatchIsBehind(t *testing.T) {
	bubble(t, func(f fixture) {
		r := f.newReflector(f.typedListWatch())
		f.start(r.RunWithContext)
		f.server.Mute("")
		f.server.Delete("a")
		f.server.Delete("b")
		apitest.Must(f.T, r.WaitForFresh(f.Context()))
		f.expect("replace [a=1 b=1]", "replace []")
	})
}

func TestTheFieldsSetPagesAndResyncs(t *testing.T) {
	bubble(t, func(f fixture) {
		f.server.SetHabits(apitest.Habits{NoStreamedLists: true})
		r := reflector.NewNamed("cacti", f.programsListWatch(), &gardenv1.Cactus{}, f.store, time.Minute)
		var asked atomic.Int32
		r.WatchListPageSize, r.ShouldResync = 1, func() bool { return asked.Add(1) == 2 }
		f.start(r.RunWithContext)
		time.Sleep(200 * time.Second)
		f.expect("replace [a=1 b=1]", "resync")
		var limits []string
		for _, request := range f.server.TakeRequests() {
			if request.Verb() == apitest.List {
				limits = append(limits, request.Param("limit"))
			}
		}
		if len(limits) == 0 || limits[0] != "1" || r.Name() != "cacti" {
			f.Errorf("the limits are %q, and the name is %q", limits, r.Name())
		}
	})
}

// expiringPages has a=1 and b=1, and the token for the second of them expires once. Unless limit is 0, every list has that.
func expiringPages(limit int64) cache.ListerWatcher {
	expired := false
	return &cache.ListWatch{
		ListFunc: func(options metav1.ListOptions) (runtime.Object, error) {
			list := &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
			for _, name := range []string{"a", "b"} {
				list.Items = append(list.Items, gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: gardenv1.CactusSpec{Water: 1}})
			}
			switch {
			case options.Continue != "" && !expired:
				expired = true
				return nil, apierrors.NewResourceExpired("the token is too old")
			case options.Continue != "":
				list.Items = list.Items[1:]
			case cmp.Or(limit, options.Limit) == 1:
				list.Items, list.Continue = list.Items[:1], "b"
			}
			return list, nil
		},
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				return nil, errors.New("no streamed lists")
			}
			return watch.NewFake(), nil
		},
	}
}

func TestAnExpiredTokenLosesNoObject(t *testing.T) {
	t.Run("with WatchListPageSize", func(t *testing.T) {
		bubble(t, func(f fixture) {
			r := f.newReflector(expiringPages(0))
			r.WatchListPageSize = 1
			f.start(r.RunWithContext)
			f.expect("replace [a=1 b=1]")
		})
	})
	t.Run("with a limit in the ListerWatcher", func(t *testing.T) {
		bubble(t, func(f fixture) {
			f.start(f.newReflector(expiringPages(1)).RunWithContext)
			time.Sleep(time.Minute)
			f.expect("replace [a=1 b=1]")
		})
	})
}

// The kubelet's store of Pods blocks until its channel is read. A bubble would not see a wait for a lock as a deadlock.
func TestWaitForFreshEndsWithItsContextWhileTheStoreBlocks(t *testing.T) {
	f, entered, release := fixture{T: t, server: apitest.New()}, make(chan struct{}), make(chan struct{})
	store := cache.NewUndeltaStore(func([]any) {
		close(entered)
		<-release
	}, cache.MetaNamespaceKeyFunc)
	r := reflector.New(f.typedListWatch(), &gardenv1.Cactus{}, store, 0)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	defer close(release)
	running.Go(func() { r.RunWithContext(t.Context()) })
	<-entered

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	result := make(chan error, 1)
	running.Go(func() { result <- r.WaitForFresh(ctx) })
	select {
	case err := <-result:
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	case <-time.After(20 * time.Second):
		t.Error("it waits for the store")
	}
}

// A store may tell the objects of several clusters apart by their UIDs.
func TestAListKeepsObjectsOfOneName(t *testing.T) {
	bubble(t, func(f fixture) {
		twins := &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: make([]gardenv1.Cactus, 2)}
		twins.Items[0].Name, twins.Items[1].Name, twins.Items[1].Spec.Water = "a", "a", 2
		f.start(f.newReflector(&cache.ListWatch{
			ListFunc: func(metav1.ListOptions) (runtime.Object, error) { return twins, nil },
			WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) {
				if options.SendInitialEvents != nil {
					return nil, errors.New("no streamed lists")
				}
				return watch.NewFake(), nil
			},
		}).RunWithContext)
		f.expect("replace [a=0 a=2]")
	})
}

// The race detector fails this if a request or a reply reads the scheme.
func TestAListWatchOfThisPackageStaysOffTheGlobalScheme(t *testing.T) {
	odd := func(options *metav1.ListOptions) { options.LabelSelector = "water=odd" }
	for name, listWatch := range map[string]func(typedgarden.GardenV1Interface) cache.ListerWatcher{
		"typed": func(c typedgarden.GardenV1Interface) cache.ListerWatcher {
			return reflector.NewListWatch(c.Cacti(apitest.Namespace), odd)
		},
		"filtered": func(c typedgarden.GardenV1Interface) cache.ListerWatcher {
			return reflector.NewFilteredListWatchFromClient[*gardenv1.CactusList](c.RESTClient(), "cacti", apitest.Namespace, odd)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f fixture) {
				f.server.Put("b", 2)
				f.server.Put("east/c", 1)
				lw := listWatch(f.server.Clientset().GardenV1())
				if list, err := cache.ToListerWithContext(lw).ListWithContext(f.Context(), metav1.ListOptions{}); err != nil || len(list.(*gardenv1.CactusList).Items) != 1 {
					f.Errorf("a call of List gives %v, %v", list, err)
				}
				go func() { _ = clientscheme.AddToScheme(clientscheme.Scheme) }()
				r := f.newReflector(lw)
				f.start(r.RunWithContext)
				f.expect("replace [a=1]")
				apitest.Equal(f.T, "GlobalScheme", []string{r.Status().GlobalScheme}, "")
			})
		})
	}
}

func TestAReflectorOnARESTClientSendsItsSelectorAndIsNamedAfterItsCaller(t *testing.T) {
	bubble(t, func(f fixture) {
		client, selector := f.server.Clientset().GardenV1().RESTClient(), fields.OneTermEqualSelector("metadata.name", "a")
		r := f.newReflector(reflector.NewListWatchFromClient[*gardenv1.CactusList](client, "cacti", "east", selector))
		f.start(r.RunWithContext)
		request := f.server.TakeRequests()[0]
		apitest.Equal(f.T, "the request", []string{request.Namespace(), request.Param("fieldSelector")}, "east", "metadata.name=a")
		if !strings.Contains(r.Name(), "main_test.go:") {
			f.Errorf("the name is %q", r.Name())
		}
	})
}

type countingClient struct {
	typedgarden.CactusInterface
	watches *atomic.Int32
}

func (c countingClient) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	c.watches.Add(1)
	return c.CactusInterface.Watch(ctx, options)
}

func TestAWrappedClientIsCalledAndTheStatusSaysSo(t *testing.T) {
	bubble(t, func(f fixture) {
		client := countingClient{f.server.Clientset().GardenV1().Cacti(""), new(atomic.Int32)}
		r := f.newReflector(reflector.NewListWatch(client, func(options *metav1.ListOptions) { options.LabelSelector = "water=even" }))
		f.server.Put("b", 2)
		f.start(r.RunWithContext)
		f.expect("replace [b=2]")
		if why := r.Status().GlobalScheme; client.watches.Load() != 1 || !strings.Contains(why, "overrides") {
			f.Errorf("it got %d calls, and the status says %q", client.watches.Load(), why)
		}
	})
}
