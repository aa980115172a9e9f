package factory_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// shardsOf returns the shard of each name, which is both the namespace and the UID of an object.
func shardsOf(t *testing.T, names []string, count int, by factory.ShardKey) map[string]int {
	t.Helper()
	var objects []runtime.Object
	for _, name := range names {
		objects = append(objects,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "a", UID: types.UID(name)}},
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
	}
	shards := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		client := kubefake.NewSimpleClientset(objects...)
		for index := range count {
			f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.WithShard(index, count, by))
			t.Cleanup(f.Shutdown)
			configMaps, namespaces := f.Core().V1().ConfigMaps().Informer(), f.Core().V1().Namespaces().Informer()
			f.StartWithContext(t.Context())
			synctest.Wait()
			var contents []string
			for _, name := range keysOf(namespaces) {
				if earlier, twice := shards[name]; twice {
					t.Errorf("%s is in the shards %d and %d of %d", name, earlier, index, count)
				}
				shards[name], contents = index, append(contents, name+"/a")
			}
			apitest.Equal(t, "the objects in the shard's namespaces", keysOf(configMaps), slices.Sorted(slices.Values(contents))...)
		}
	})
	if len(shards) != len(names) {
		t.Errorf("%d shards hold %d of %d names", count, len(shards), len(names))
	}
	return shards
}

// Replicas of two releases run side by side during an upgrade, so these values must never change.
func TestTheShardOfAKeyIsPinnedForGood(t *testing.T) {
	counts := []int{1, 2, 3, 4, 7, 16}
	for by, want := range map[factory.ShardKey]map[string][]int{
		factory.ByNamespace: {
			"default":                      {0, 0, 0, 0, 1, 3},
			"kube-system":                  {0, 1, 1, 2, 3, 8},
			"tenant-000":                   {0, 0, 0, 0, 1, 3},
			"tenant-001":                   {0, 1, 2, 3, 5, 13},
			"tenant-099":                   {0, 0, 1, 1, 2, 6},
			"42":                           {0, 1, 2, 3, 5, 13},
			"team-99999999999999999999999": {0, 1, 1, 2, 3, 8},
		},
		factory.ByUID: {
			"00000000-0000-0000-0000-000000000000": {0, 0, 1, 1, 3, 7},
			"6ba7b810-9dad-11d1-80b4-00c04fd430c8": {0, 1, 2, 2, 4, 10},
			"f47ac10b-58cc-4372-a567-0e02b2c3d479": {0, 0, 1, 1, 3, 7},
			"123e4567-e89b-12d3-a456-426614174000": {0, 1, 1, 2, 3, 8},
			"a-2":                                  {0, 1, 2, 3, 6, 14},
		},
	} {
		got := map[string][]int{}
		for _, count := range counts {
			for name, index := range shardsOf(t, slices.Collect(maps.Keys(want)), count, by) {
				got[name] = append(got[name], index)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("shards by %s, of %v (-want +got):\n%s", by, counts, diff)
		}
	}
}

func expectEvenShards(t *testing.T, names []string, count int, by factory.ShardKey, tolerance int) {
	t.Helper()
	sizes := make([]int, count)
	for _, index := range shardsOf(t, names, count, by) {
		sizes[index]++
	}
	if slices.Max(sizes)-slices.Min(sizes) > tolerance {
		t.Errorf("the shards by %s of %s and the like have the sizes %v", by, names[0], sizes)
	}
}

func TestNumberedTenantsAreSpreadEvenly(t *testing.T) {
	var names []string
	for n := range 100 {
		names = append(names, fmt.Sprintf("tenant-%03d", n))
	}
	for _, count := range []int{2, 3, 4, 5, 8} {
		expectEvenShards(t, names, count, factory.ByNamespace, 2)
	}
}

func TestRandomNamesAndUIDsAreSpreadEvenly(t *testing.T) {
	var names []string
	for random := seeded(0); len(names) < 1200; {
		names = append(names, fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48)))
	}
	for _, by := range []factory.ShardKey{factory.ByUID, factory.ByNamespace} {
		expectEvenShards(t, names, 3, by, 80) // That is a fifth of a shard.
	}
}

func TestTheServerIsAskedForAShardByUID(t *testing.T) {
	for index, want := range []string{
		"shardRange(object.metadata.uid, '0x0000000000000000', '0x5555555555555555')",
		"shardRange(object.metadata.uid, '0x5555555555555555', '0xaaaaaaaaaaaaaaaa')",
		"shardRange(object.metadata.uid, '0xaaaaaaaaaaaaaaaa', '0x10000000000000000')",
	} {
		bubble(t, func(f *fixture) {
			f.start()
			apitest.Equal(f.T, "shard selectors", []string{f.server.TakeRequests()[0].Param("shardSelector"), f.status().Streams[0].ShardSelector}, want, want)
			f.reload(factory.WithShard(index, 3, factory.ByUID))
			f.expectRequests()
		}, factory.WithShard(index, 3, factory.ByUID))
	}
}

func TestAShardByNamespaceReadsOnlyItsOwnAndKeepsThoseThatStay(t *testing.T) {
	withOptionalTenants(t, func(f *tenants) {
		f.reload(factory.WithShard(1, 3, factory.ByNamespace))
		f.start()
		before := keysOf(f.informer)
		f.expectCounts(map[string]int{apitest.StreamedList: len(before)})

		f.reload(factory.WithShard(1, 4, factory.ByNamespace))
		after := keysOf(f.informer)
		added := slices.DeleteFunc(slices.Clone(after), func(key string) bool { return slices.Contains(before, key) })
		for _, r := range f.expectCounts(map[string]int{apitest.StreamedList: len(added)})[apitest.StreamedList] {
			apitest.Equal(f.T, "the shard selector", []string{r.Param("shardSelector")}, "")
		}
		if open := f.server.OpenWatches(); open != len(after) || len(after) < 24 || len(after) > 26 || len(added) == len(after) {
			f.Errorf("%d watches are open for %d objects, of which %d are new", open, len(after), len(added))
		}
	})
}

func TestAShardMayHaveNoneOfTheNamespaces(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		f.expectRequests()
		f.expectState(factory.Watching, true)
		f.reload(factory.WithShard(0, 3, factory.ByNamespace))
		f.expectCalls("add a=1", "add b=1")
	}, factory.WithNamespaces(apitest.Namespace), factory.WithShard(1, 3, factory.ByNamespace))
}

func TestAStockInformerTakesAShardByNamespace(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("east/c", 1)
		f.useStock(asItIs)
		f.start()
		f.waitForFresh()
		f.expectCalls("list east/c=1")
	}, factory.WithShard(1, 3, factory.ByNamespace))
}
