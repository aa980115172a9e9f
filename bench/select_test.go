package bench

import (
	"context"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	listersv1 "k8s.io/client-go/listers/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/factory/informer"
)

// query asks for the Pods of one Deployment.
type query struct {
	namespace string
	labels    labels.Set
	selector  labels.Selector
	matches   int
}

// deploymentQueries returns a query for each Deployment, whose labels no other has.
func deploymentQueries(pods []object, namespaced bool) (queries []*query) {
	byLabels := map[string]*query{}
	for _, pod := range pods {
		set := labels.Set{}
		for _, label := range []string{"app.kubernetes.io/name", "pod-template-hash"} {
			set[label] = pod.GetLabels()[label]
		}
		q := byLabels[set.String()]
		if q == nil {
			q = &query{labels: set, selector: set.AsSelector()}
			byLabels[set.String()], queries = q, append(queries, q)
		}
		if q.matches++; namespaced {
			q.namespace = pod.GetNamespace()
		}
	}
	return queries
}

// finder returns how many Pods a query finds.
type finder func(*query) (int, error)

// BenchmarkSelect finds the ten Pods of each Deployment in turn, by two labels.
func BenchmarkSelect(b *testing.B) {
	s, pods := newServer(b, podsProtobuf, objects, true), podsProtobuf.objects(objects)
	everywhere, namespaced := deploymentQueries(pods, false), deploymentQueries(pods, true)
	for _, c := range []struct {
		name  string
		start func(*testing.B, *server, impl) (_ finder, stop func())
	}{{"Select", startSelecting}, {"MatchingLabels", startMatchingLabels}} {
		b.Run("call="+c.name, func(b *testing.B) {
			compare(b, func(b *testing.B, i impl) {
				find, stop := c.start(b, s, i)
				defer stop()
				b.Run("in=cluster", func(b *testing.B) { ask(b, find, everywhere) })
				b.Run("in=namespace", func(b *testing.B) { ask(b, find, namespaced) })
			})
		})
	}
}

// ask does not measure its first query, which may build an index.
func ask(b *testing.B, find finder, queries []*query) {
	check := func(q *query) {
		if found, err := find(q); found != q.matches {
			b.Fatalf("%s found %d Pods, want %d; error: %v", q.selector, found, q.matches, err)
		}
	}
	check(queries[0])
	liveHeap()
	before := processCPU(b)
	for n := 0; b.Loop(); n++ {
		check(queries[n%len(queries)])
	}
	b.ReportMetric(float64(processCPU(b)-before)/float64(b.N), "cpu-ns/op")
}

// startSelecting uses a lister for client-go.
func startSelecting(b *testing.B, s *server, i impl) (_ finder, stop func()) {
	synced := s.connect(s.config(), i)()
	_, stop = synced.run(b, objects)
	lister := listersv1.NewPodLister(synced.informer.GetIndexer())
	return func(q *query) (int, error) {
		if i == stock {
			pods, err := lister.Pods(q.namespace).List(q.selector)
			return len(pods), err
		}
		pods, err := informer.Select[*corev1.Pod](synced.informer, q.namespace, q.selector)
		return len(pods), err
	}, stop
}

// startMatchingLabels uses controller-runtime's cache for client-go. Both caches copy what they find.
func startMatchingLabels(b *testing.B, s *server, i impl) (_ finder, stop func()) {
	log.SetLogger(logr.Discard())
	build := controllerruntime.NewCache
	if i == stock {
		build = cache.New
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(s.kind.GroupVersionKind, meta.RESTScopeNamespace)
	c, err := build(s.config(), cache.Options{Mapper: mapper})
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Start(ctx); err != nil {
			b.Error(err)
		}
	})
	c.WaitForCacheSync(ctx) // If it fails, so does the first query.
	find := func(q *query) (int, error) {
		var pods corev1.PodList
		err := c.List(ctx, &pods, client.InNamespace(q.namespace), client.MatchingLabels(q.labels))
		return len(pods.Items), err
	}
	return find, func() {
		cancel()
		running.Wait()
	}
}
