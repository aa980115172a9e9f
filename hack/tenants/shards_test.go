package tenants

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

const (
	plotCount, cactiPerPlot = 40, 10
	// unevenness is how far from an equal share a replica's objects may be. UIDs are
	// random, and this is over five standard deviations.
	unevenness = 0.5
	// overhead is how far a replica's part of the bytes may be from the part that it should
	// read. The list of each namespace has a header of its own.
	overhead = 0.06
)

var plots = numbered("plot", plotCount)

func testShardsInTheClient(t *testing.T, s site) {
	must(t, s.EnsureNamespaces(t.Context(), plots...))
	user, err := s.User(t.Context(), plots[0], "replica")
	must(t, err)
	grant(t, user, "", gardenGroup, "cacti", "list", "watch")
	testShards(t, s, user.Access, false)
}

func TestShardsInTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, server.EmbeddedWith(server.Sharding))
	testShards(t, s, s.Access, true)
}

// replica is one process's informer of the cacti in the plots.
type replica struct {
	factory externalversions.SharedInformerFactory
	cacti   cache.SharedInformer
	proxy   *proxy.Proxy
	counted int64
	// left counts the deletes for which LeftScope was true, and deleted the others.
	left, deleted atomic.Int64
}

func startReplica(t *testing.T, as server.Access, options ...factory.Option) *replica {
	p, config := behindProxy(t, as)
	config.DisableCompression = true // A server compresses only long lists, which would skew the shares.
	planted := externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "plot" })
	f := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(config), 0, append(options, planted, factory.LeftScopeAsDelete(true))...)
	t.Cleanup(f.Shutdown)
	r := &replica{factory: f, cacti: f.Garden().V1().Cacti().Informer(), proxy: p}
	_, err := r.cacti.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
		if factory.LeftScope(obj) {
			r.left.Add(1)
		} else {
			r.deleted.Add(1)
		}
	}})
	must(t, err)
	f.StartWithContext(t.Context())
	return r
}

// takeBytes returns how much the replica has read since the last call.
func (r *replica) takeBytes() float64 {
	before := r.counted
	r.counted = r.proxy.Bytes(proxy.All)
	return float64(r.counted - before)
}

// fleet is replicas that share the cacti in one way.
type fleet struct {
	name  string
	by    factory.ShardKey
	scope factory.Option
	// readsAll says that the server sends each replica every object.
	readsAll bool
	replicas []*replica
}

// growTo reloads the replicas with a new count, and starts those that are missing.
func (f *fleet) growTo(t *testing.T, as server.Access, count int) {
	for index, r := range f.replicas {
		before := versionsIn(r.cacti)
		must(t, r.factory.Reload(bounded(t), factory.WithShard(index, count, f.by)))
		after := versionsIn(r.cacti)
		maps.DeleteFunc(before, func(key, _ string) bool { return after[key] != "" })
		eventually(t, func() error { return same(f.name+": objects that left the scope", r.left.Load(), int64(len(before))) })
	}
	for index := len(f.replicas); index < count; index++ {
		f.replicas = append(f.replicas, startReplica(t, as, f.scope, factory.WithShard(index, count, f.by)))
	}
}

// holdsOnce checks that each object is in exactly one replica's store and scope.
func (f *fleet) holdsOnce(want versions) error {
	all := versions{}
	for index, r := range f.replicas {
		held := versionsIn(r.cacti)
		for key := range want {
			if _, stored := held[key]; informer.InScope(r.cacti, key) != stored {
				return fmt.Errorf("%s: replica %d: %s is stored: %t, and InScope disagrees", f.name, index, key, stored)
			}
		}
		for key, version := range held {
			if all[key] != "" {
				return fmt.Errorf("%s: two replicas hold %s", f.name, key)
			}
			all[key] = version
		}
		if deleted := r.deleted.Load(); deleted > 0 {
			return fmt.Errorf("%s: replica %d was told of %d deletions, and there were none", f.name, index, deleted)
		}
	}
	return same(f.name, all, want)
}

// checkShares compares what each replica holds, and has read, with the whole.
func (f *fleet) checkShares(t *testing.T, of string, wholeBytes float64) {
	var shares []string
	for index, r := range f.replicas {
		held, read := float64(len(r.cacti.GetStore().ListKeys()))/(plotCount*cactiPerPlot), r.takeBytes()/wholeBytes
		shares = append(shares, fmt.Sprintf("%.1f%% for %.1f%%", 100*read, 100*held))
		if math.Abs(held*float64(len(f.replicas))-1) > unevenness {
			t.Errorf("%s: replica %d of %d holds %.2f of the objects", f.name, index, len(f.replicas), held)
		}
		// With a list of namespaces a reload lists only the new ones, so less than a share will do.
		if (f.readsAll && read < 1-overhead) || (!f.readsAll && read > held+overhead) {
			t.Errorf("%s: replica %d holds %.2f of the objects, and read %.2f of the bytes of %s", f.name, index, held, read, of)
		}
	}
	t.Logf("%s, %s: bytes read for objects held: %q", f.name, of, shares)
}

func testShards(t *testing.T, s site, as server.Access, serverShards bool) {
	var cacti []cache.ObjectName
	for _, namespace := range plots {
		for _, name := range numbered("cactus", cactiPerPlot) {
			cacti = append(cacti, cache.NewObjectName(namespace, name))
		}
	}
	var mu sync.Mutex
	want := versions{}
	note := func(written *gardenv1.Cactus, err error) error {
		mu.Lock()
		defer mu.Unlock()
		want.add(written)
		return err
	}
	forEach(t, cacti, func(name cache.ObjectName) error {
		cactus := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name.Name, Labels: map[string]string{"plot": "yes"}}}
		return note(s.garden.GardenV1().Cacti(name.Namespace).Create(t.Context(), cactus, metav1.CreateOptions{}))
	})

	everywhere := externalversions.WithNamespace(metav1.NamespaceAll)
	fleets := []*fleet{
		{name: "by UID", by: factory.ByUID, scope: everywhere, readsAll: !serverShards},
		{name: "by namespace", by: factory.ByNamespace, scope: everywhere, readsAll: true},
		{name: "by namespace, from a list", by: factory.ByNamespace, scope: factory.WithOptionalNamespaces(plots...)},
	}
	for _, count := range []int{3, 4} {
		whole := &fleet{name: "unsharded", replicas: []*replica{startReplica(t, as)}}
		check := func(of string) {
			for _, f := range append(slices.Clone(fleets), whole) {
				for _, r := range f.replicas {
					awaitWatches(t, r.factory)
				}
				eventually(t, func() error { return errors.Join(f.holdsOnce(want), f.hasReadAll(want)) })
			}
			wholeBytes := whole.replicas[0].takeBytes()
			for _, f := range fleets {
				f.checkShares(t, of, wholeBytes)
			}
		}
		// A list may come from the server's cache. Once that has every object, none comes as an event.
		eventually(t, func() error { return whole.holdsOnce(want) })
		for _, f := range fleets {
			f.growTo(t, as, count)
		}
		check("the list")
		forEach(t, cacti, func(name cache.ObjectName) error {
			patch := fmt.Appendf(nil, `{"spec":{"water":%d}}`, count)
			return note(s.garden.GardenV1().Cacti(name.Namespace).Patch(t.Context(), name.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
		})
		check("the events")
		must(t, whole.replicas[0].factory.Stop(bounded(t)))
	}
}

// hasReadAll checks that no event is still on its way to a replica that will discard it.
func (f *fleet) hasReadAll(want versions) error {
	for index, r := range f.replicas {
		for _, version := range want {
			if order, err := resourceversion.CompareResourceVersion(r.cacti.LastSyncResourceVersion(), version); f.readsAll && (err != nil || order < 0) {
				return errors.Join(err, fmt.Errorf("%s: replica %d has not reached version %s", f.name, index, version))
			}
		}
	}
	return nil
}
