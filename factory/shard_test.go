package factory_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// The shards of the two cacti that a bubble begins with.
var shardA, shardB = apitest.ShardOf("uid", "a-2"), apitest.ShardOf("uid", "b-3")

var inShard = externalversions.WithShardSelector

func (f *fixture) expectShard(want sharding.Selector) {
	f.Helper()
	if got := f.status().Streams[0].ShardSelector; got != want.String() {
		f.Errorf("the status has the shard selector %q, want %q", got, want)
	}
}

func TestAReloadChangesTheShard(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.expectLister("a=1")
		f.expectShard(shardA)
		if text := f.factory.InformerStatus().String(); !strings.Contains(text, "selects water "+shardA.String()) {
			f.Errorf("the status lacks the selectors:\n%s", text)
		}

		f.reload(inShard(apitest.ShardOf("uid", "a-2")))
		f.expectRequests()

		f.reload(inShard(shardB))
		f.expectCalls("left a=1", "add b=1")
		f.expectShard(shardB)

		f.reload(inShard(nil))
		f.expectCalls("add a=1")
		f.expectShard(sharding.Everything())
	}, inShard(shardA), selecting("water"))
}

func TestAShardForOneKind(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.expectLister("b=1")
		f.reload(inShard(nil))
		f.expectRequests()
		f.reload(factory.For(&gardenv1.Cactus{}, inShard(nil)))
		f.expectCalls("add a=1")
	}, factory.For(&gardenv1.Cactus{}, inShard(shardB)), inShard(shardA))
}

func TestTheLatestShardSelectorWins(t *testing.T) {
	construct := func(f *fixture) {
		must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
		f.informer = f.factory.InformerFor(&gardenv1.Cactus{}, func(client versioned.Interface, _ time.Duration) cache.SharedIndexInformer {
			own := informer.New(apitest.ListWatch(client), &gardenv1.Cactus{}, 0, nil)
			must(f.T, informer.SetShardSelector(own, shardB))
			return own
		})
		f.lister = f.factory.Garden().V1().Cacti().Lister()
	}
	t.Run("the constructor's stays if the factory has none", func(t *testing.T) {
		bubble(t, func(f *fixture) {
			construct(f)
			f.sync()
			f.expectLister("b=1")
		}, inShard(nil))
	})
	t.Run("the factory's replaces the constructor's", func(t *testing.T) {
		bubble(t, func(f *fixture) {
			construct(f)
			f.sync()
			f.expectLister("a=1")
		}, inShard(shardA))
	})
	t.Run("SetShardSelector replaces the factory's, until a reload passes one", func(t *testing.T) {
		bubble(t, func(f *fixture) {
			must(f.T, informer.SetShardSelector(f.informer, shardB))
			f.sync()
			f.expectShard(shardB)
			f.reload(factory.WithResync(time.Hour))
			f.expectRequests()
			f.reload(factory.WithNamespaces(apitest.Namespace))
			f.expectLister("b=1")
			f.reload(inShard(shardA))
			f.expectLister("a=1")
		}, inShard(shardA))
	})
	t.Run("SetShardSelector during a reload", func(t *testing.T) {
		bubble(t, func(f *fixture) {
			must(f.T, f.factory.Remove(f.Context(), &gardenv1.Cactus{}))
			f.factory.Weather().V1().Forecasts().Informer()
			f.start()
			f.lister = f.factory.Garden().V1().Cacti().Lister()
			f.refuse(apierrors.NewServiceUnavailable("not yet"))
			reloaded := background(func() { f.reload(factory.WithNamespaces(apitest.Namespace)) })
			synctest.Wait()
			must(f.T, informer.SetShardSelector(f.factory.Garden().V1().Cacti().Informer(), shardB))
			f.server.Intercept(nil)
			<-reloaded
			f.sync()
			f.expectLister("b=1")
			if got := f.factory.InformerStatus().Informers[1].Streams[0]; got.Namespace != apitest.Namespace || got.ShardSelector != shardB.String() {
				f.Errorf("the stream is %+v", got)
			}
		})
	})
}

func TestATweakSeesTheShardSelectorAndCannotWidenIt(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		f.expectLister("a=1")
		if got := f.server.TakeRequests()[0]; got.Param("shardSelector") != "" || got.Param("labelSelector") != "water" {
			f.Errorf("the request is %v", got.URL)
		}
	}, inShard(shardA), externalversions.WithTweakListOptions(func(options *metav1.ListOptions) {
		if options.ShardSelector == shardA.String() {
			options.LabelSelector, options.ShardSelector = "water", ""
		}
	}))
}

func TestAShardSelectorInATweakIsLeftToTheServer(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		f.expectLister("a=1", "b=1")
		f.expectShard(shardA)
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.ShardSelector = shardA.String() }))
}

func TestAShardSelectorWithAnUnknownKeyIsRefused(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		expectError(f.T, f.factory.Reload(f.within(time.Hour), inShard(apitest.ShardOf("name", "a"))), "bad option WithShardSelector", "object.metadata.name")
		f.expectRequests()
	})
}

func TestAShardIsProvedFreshAndResumedWithNoRelist(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Put("b", 2)
		f.waitForFresh()
		f.expectRequests(apitest.Metadata)

		f.server.WriteElsewhere()
		f.waitForFresh()
		f.expectRequests(apitest.Metadata, apitest.Metadata)

		f.stop()
		f.server.Put("a", 2)
		f.server.Delete("b")
		f.start()
		f.expectCalls("update a=1>2")
		if relists := f.status().Relists; relists != 0 {
			f.Errorf("there were %d relists", relists)
		}
	}, inShard(shardA))
}

// dry is a selector that reads more of a cactus than its metadata.
type dry struct{ sharding.Selector }

func (dry) Matches(obj runtime.Object) (bool, error) {
	return obj.(*gardenv1.Cactus).Spec.Water == 1, nil
}

func TestAProgramsOwnSelectorIsGivenOnlyWholeObjects(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Put("b", 2)
		f.server.WriteElsewhere()
		f.waitForFresh()
		f.expectLister("a=1")
	}, inShard(dry{shardA}))
}

func TestPagesOfOtherShardsAreNotSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apitest.New()
		server.SetHabits(apitest.Habits{NoStreamedLists: true})
		for _, name := range []string{"a", "b"} {
			server.Put(name, 1)
		}
		for n := range 30 {
			server.Put(fmt.Sprint("c", n), 1)
		}
		config := server.Config()
		config.QPS = -1 // The default rate limit would hide a slowdown.
		f := newFixture(t, versioned.NewForConfigOrDie(config), inShard(shardA),
			externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.Limit = min(options.Limit, 1) }))
		f.server = server
		began := time.Now()
		f.start()
		f.expectLister("a=1")
		if took, requests := time.Since(began), len(f.server.TakeRequests()); took > 0 || requests < 32 {
			f.Errorf("%d requests took %v", requests, took)
		}
	})
}

func TestABadObjectOfAnotherShardLeavesOnceItCanBeRead(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.server.Rewrite(func(body []byte) []byte { return bytes.ReplaceAll(body, []byte(`"water":13`), []byte(`"water":"x"`)) })
		f.server.Put("a", 13)
		f.reload(inShard(shardB))
		f.expectCalls("add b=1")
		f.server.Put("a", 2)
		f.expectCalls("left a=1")
		if status := f.status(); len(status.SetAside) > 0 {
			f.Errorf("still set aside: %v", status.SetAside)
		}
	}, inShard(shardA), factory.SetAsideBadObjects(true))
}

func TestAShardOnAFake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		create := func(names ...string) {
			for _, name := range names {
				for _, namespace := range []string{"east", "west"} {
					_, err := client.GardenV1().Cacti(namespace).Create(t.Context(), &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
					must(t, err)
				}
			}
		}
		create("a")
		f := newFixture(t, client, inShard(apitest.ShardOf("namespace", "east")))
		f.start()
		create("b")
		f.expectCalls("list east/a=0", "add east/b=0")
	})
}

func TestAStockInformerIsShardedToo(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.start()
		asked := slices.ContainsFunc(f.server.TakeRequests(), func(r apitest.Request) bool { return r.Param("shardSelector") != "" })
		if !asked {
			f.Error("the server was not asked for the shard")
		}
		f.server.Put("b", 2)
		f.server.Put("a", 2)
		f.waitForFresh()
		f.expectCalls("list a=1", "update a=1>2")
		f.reload(inShard(shardB))
		f.expectCalls("left a=2", "add b=2")
	}, inShard(shardA))
}

func TestAStockInformerWithAShardOfItsOwnIsProvedFresh(t *testing.T) {
	if !apitest.SinceV38() {
		t.Skip("client-go has shard selectors from v0.38 on: run make versions")
	}
	bubble(t, func(f *fixture) {
		f.useStock(func(stock cache.SharedIndexInformer) cache.SharedIndexInformer {
			must(f.T, informer.SetShardSelector(stock, shardB))
			return stock
		})
		f.start()
		f.waitForFresh()
		f.expectLister("b=1")
	})
}
