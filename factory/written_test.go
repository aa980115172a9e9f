package factory_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// write returns the server's reply.
func (f *fixture) write(name string, water int32) *gardenv1.Cactus {
	f.server.Put(name, water)
	return f.server.Get(name)
}

// pendingWait is a wait for a write, on a goroutine of its own.
type pendingWait struct {
	*testing.T
	result chan error
}

func (f *fixture) beginWait(wait func(context.Context, cache.SharedInformer, metav1.Object) error, obj metav1.Object) pendingWait {
	w, ctx := pendingWait{f.T, make(chan error, 1)}, f.within(time.Hour)
	go func() { w.result <- wait(ctx, f.informer, obj) }()
	return w
}

// expectToLast lets a minute pass.
func (w pendingWait) expectToLast() pendingWait {
	w.Helper()
	time.Sleep(time.Minute)
	if len(w.result) > 0 {
		w.Fatalf("the wait has ended, with %v", <-w.result)
	}
	return w
}

// end returns the result, which must come with no time passing.
func (w pendingWait) end() error {
	w.Helper()
	synctest.Wait()
	if len(w.result) == 0 {
		w.Fatal("the wait goes on")
	}
	return <-w.result
}

func TestWaitsForWritesInManyNamespacesMakeNoRequest(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.sync()
		ctx := f.within(time.Millisecond)
		for n := range 300 {
			written := f.write(f.namespaces[n%100]+"/a", int32(n))
			must(f.T, informer.WaitForWrite(ctx, f.informer, written))
			if stored, err := f.lister.Cacti(written.Namespace).Get("a"); err != nil || stored.ResourceVersion != written.ResourceVersion {
				f.Fatalf("after write %d the lister has %v, %v", n, stored, err)
			}
		}
		f.expectRequests()
	})
}

func TestAWaitForAWriteLastsUntilItsOwnStreamBringsIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Mute(apitest.Namespace)
		wait := f.beginWait(informer.WaitForWrite, f.write("a", 2))
		f.server.Put("east/c", 1)
		wait.expectToLast()
		f.server.Mute()
		must(f.T, wait.end())
		f.expectLister("a=2", "b=1", "east/c=1")
		f.expectRequests()
	}, factory.WithNamespaces(apitest.Namespace, "east"))
}

func TestSomethingLaterEndsAWaitForAWrite(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Allow(0)
		updated, deleted := f.beginWait(informer.WaitForWrite, f.write("a", 2)), f.beginWait(informer.WaitForWrite, f.write("c", 1))
		f.server.Put("a", 3)
		f.server.Delete("c")
		f.server.Compact()
		time.Sleep(time.Second)
		must(f.T, updated.end())
		must(f.T, deleted.end())
		f.expectLister("a=3", "b=1")
	})
}

func TestAWaitForAWriteOutOfScopeEndsOnceNothingEarlierIsStored(t *testing.T) {
	for why, option := range map[string]factory.Option{
		`it does not match the label selector "water=odd"`: selecting("water=odd"),
		"the filter rejects it":                            factory.WithFilter(isOdd),
	} {
		bubble(t, func(f *fixture) {
			f.sync()
			f.server.Allow(0)
			expectError(f.T, f.beginWait(informer.WaitForWrite, f.write("c", 2)).end(), "desert/c", why)
			wait := f.beginWait(informer.WaitForWrite, f.write("a", 2)).expectToLast()
			f.server.Allow(-1)
			expectError(f.T, wait.end(), why)
			f.expectLister("b=1")
			must(f.T, f.beginWait(informer.WaitForDelete, f.server.Get("c")).end())
			f.expectRequests()
		}, option)
	}
}

func TestAWaitForAWriteEndsWhenItsObjectLeavesTheScope(t *testing.T) {
	for why, leave := range map[string]func(*fixture){
		"its namespace is not read": func(f *fixture) { f.reload(factory.WithOptionalNamespaces()) },
		"it is in another shard":    func(f *fixture) { f.reload(inShard(shardB)) },
		"the informer is stopped":   (*fixture).stop,
		`grant the verbs "list" and "watch"`: func(f *fixture) {
			f.revoke(apitest.Namespace)
			f.server.Disconnect()
			time.Sleep(time.Second)
		},
	} {
		bubble(t, func(f *fixture) {
			f.sync()
			f.server.Allow(0)
			wait := f.beginWait(informer.WaitForWrite, f.write("a", 2)).expectToLast()
			leave(f)
			expectError(f.T, wait.end(), why)
		}, factory.WithOptionalNamespaces(apitest.Namespace))
	}
}

func TestAWaitForAWriteSpansTheFirstSyncAndAReload(t *testing.T) {
	bubble(t, func(f *fixture) {
		expectError(f.T, f.beginWait(informer.WaitForWrite, f.write("a", 2)).end(), "never started")
		release := f.holdBack(in(""))
		f.factory.StartWithContext(f.Context())
		wait := f.beginWait(informer.WaitForWrite, f.write("a", 3)).expectToLast()
		release()
		time.Sleep(time.Minute)
		must(f.T, wait.end())

		f.server.Mute("")
		wait = f.beginWait(informer.WaitForWrite, f.write("a", 4)).expectToLast()
		f.reload(factory.WithNamespaces(apitest.Namespace))
		must(f.T, wait.end())
		f.expectLister("a=4", "b=1")
	})
}

func TestAWriteThatOnlyTheServerCanPlaceIsProvedAfterASecond(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		must(f.T, f.beginWait(informer.WaitForWrite, f.write("a", 2)).end())
		f.expectRequests()

		unselected := cactus("c", 1)
		f.server.WriteElsewhere()
		unselected.ResourceVersion = "5"
		f.expectToTake(1100*time.Millisecond, func() { must(f.T, informer.WaitForWrite(f.within(time.Hour), f.informer, unselected)) })
		f.expectRequests(apitest.Metadata, apitest.Metadata)
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "spec.size=small" }))
}

func TestAWriteIsProvedOnAServerWithoutWatchesOrNumberedVersions(t *testing.T) {
	for _, habits := range []apitest.Habits{{NoWatch: true}, {OpaqueVersions: true}} {
		bubble(t, func(f *fixture) {
			f.server.SetHabits(habits)
			f.sync()
			time.Sleep(time.Hour)
			written := f.write("a", 2)
			if habits.OpaqueVersions {
				written.ResourceVersion = apitest.OpaquePrefix + written.ResourceVersion
			}
			f.server.Put("a", 3)
			must(f.T, informer.WaitForWrite(f.within(2*time.Second), f.informer, written))
			if f.get("a").Spec.Water == 1 {
				f.Errorf("with %+v the lister is stale", habits)
			}
		})
	}
}

func TestAWaitForAWriteOnAFakeTrustsNoVersion(t *testing.T) {
	onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
		client.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(watch.NewRaceFreeFake(), nil))
		written := cactus("a", 1)
		written.ResourceVersion = "1" // A fake leaves it as it is.
		must(f.T, client.Tracker().Update(cactiResource, written, apitest.Namespace))
		f.sync()
		written.Spec.Water = 2
		must(f.T, client.Tracker().Update(cactiResource, written, apitest.Namespace))
		must(f.T, informer.WaitForWrite(f.within(time.Second), f.informer, written))
		f.expectLister("a=2", "b=1")
	})
}

func TestAWaitForABadObjectSaysThatItWasSetAside(t *testing.T) {
	bubble(t, func(f *fixture) {
		rewrite(f.server, `"water":13`, `"water":"x"`)
		f.sync()
		expectError(f.T, f.beginWait(informer.WaitForWrite, f.write("a", 13)).end(), "it has been set aside")
	}, factory.SetAsideBadObjects(true))
}

func TestAWaitForADeleteOutlastsACreationThatIsOnItsWay(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Allow(0)
		f.server.Delete("a")
		second := f.write("a", 2)
		f.server.Delete("a")
		wait := f.beginWait(informer.WaitForDelete, second)
		for range 3 {
			wait.expectToLast()
			f.server.Allow(1)
		}
		must(f.T, wait.end())
		must(f.T, f.beginWait(informer.WaitForWrite, second).end())
		f.expectLister("b=1")

		f.server.Allow(-1)
		f.server.Put("a", 3)
		must(f.T, f.beginWait(informer.WaitForDelete, second).end())
		f.expectRequests()
	})
}

func TestWaitsForAnObjectWithAFinalizer(t *testing.T) {
	bubble(t, func(f *fixture) {
		rewrite(f.server, `"labels":{"water":"even"}`, `"finalizers":["example.com/f"],"deletionTimestamp":"2000-01-01T00:00:00Z"`)
		f.sync()
		wait := f.beginWait(informer.WaitForDelete, f.server.Get("a")).expectToLast()
		f.server.Put("a", 2)
		must(f.T, wait.end())

		// The reply to the update that removes the last finalizer has the version that it began with.
		reply := f.get("a").DeepCopy()
		reply.Finalizers = nil
		wait = f.beginWait(informer.WaitForWrite, reply).expectToLast()
		f.server.Delete("a")
		must(f.T, wait.end())
		f.expectLister("b=1")
		f.expectRequests()
	})
}

func TestAWaitForAWriteEndsWithItsContextAndSaysWhy(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.refuse(forbidden)
		f.server.Disconnect()
		err := informer.WaitForWrite(f.within(time.Minute), f.informer, f.write("a", 2))
		expectError(f.T, err, "wait for the write of cacti.v1.garden.example.com desert/a", "no role")
		if !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("%v does not wrap the context's error", err)
		}
	})
}

func TestAWaitRefusesAnObjectThatCouldNeverArrive(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		for _, obj := range []metav1.Object{nil, (*gardenv1.Cactus)(nil), &gardenv1.Cactus{}} {
			expectError(f.T, f.beginWait(informer.WaitForWrite, obj).end(), "the object is nil, or has no name")
		}
		other := &corev1.Secret{ObjectMeta: f.server.Get("a").ObjectMeta}
		expectError(f.T, f.beginWait(informer.WaitForDelete, other).end(), "the object is a *v1.Secret, and the informer holds *v1.Cactus")
	})
}
