package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/reflector"
)

// BenchmarkOwnConstructor is BenchmarkCache for an informer from client-go's constructor, as kube-scheduler's Pods are.
func BenchmarkOwnConstructor(b *testing.B) {
	h := newHistory(b, newServer(b, podsProtobuf.through(connectOwnConstructor), objects, true), passes)
	compare(b, func(b *testing.B, i impl) { play(b, h, i, nil) })
}

func connectOwnConstructor(config *rest.Config, i impl, _ ...factory.Option) func() subject {
	client := kubernetes.NewForConfigOrDie(config)
	return func() subject {
		f := informers.NewSharedInformerFactory(client, 0)
		if i == safe {
			f = kube.NewSharedInformerFactory(client, 0)
		}
		informer := f.InformerFor(&corev1.Pod{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
			return corev1informers.NewPodInformer(client, metav1.NamespaceAll, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
		return subject{informer: informer, start: f.StartWithContext, join: f.Shutdown}
	}
}

// summaries is a store that cannot be read. As kube-state-metrics does, it keeps a little text for each UID.
type summaries struct {
	*counter
	byUID map[types.UID][]byte
	// onList is called while a whole list is held.
	onList func()
}

func (s summaries) Add(obj any) error {
	pod := obj.(*corev1.Pod)
	s.byUID[pod.UID] = []byte(pod.Namespace + "/" + pod.Name + " " + pod.Spec.NodeName + " " + string(pod.Status.Phase))
	s.count()
	return nil
}

func (s summaries) Update(obj any) error { return s.Add(obj) }
func (summaries) Delete(any) error       { panic("no benchmark deletes an object") }
func (summaries) Resync() error          { return nil }

func (s summaries) Replace(objects []any, _ string) error {
	s.onList()
	for _, obj := range objects {
		_ = s.Add(obj) // It refuses nothing.
	}
	return nil
}

// BenchmarkReflector runs a reflector into a store that cannot be read. With lw=typed, ours has a
// ListerWatcher from its own package. With lw=own, both have the program's.
func BenchmarkReflector(b *testing.B) {
	for _, lw := range []string{"typed", "own"} {
		b.Run("lw="+lw, func(b *testing.B) {
			h := newHistory(b, newServer(b, podsProtobuf, objects, true), passes)
			pods := kubernetes.NewForConfigOrDie(h.config()).CoreV1().Pods(metav1.NamespaceAll)
			own := &cache.ListWatch{
				ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return pods.List(ctx, o) },
				WatchFuncWithContext: pods.Watch,
			}
			compare(b, func(b *testing.B, i impl) {
				reflectInto(b, h, func(store cache.ReflectorStore) func(context.Context) {
					switch {
					case i == stock:
						return cache.NewReflector(own, &corev1.Pod{}, store, 0).RunWithContext
					case lw == "own":
						return reflector.New(own, &corev1.Pod{}, store, 0).RunWithContext
					default:
						return reflector.New(reflector.NewListWatch(pods, nil), &corev1.Pod{}, store, 0).RunWithContext
					}
				})
			})
		})
	}
}

// reflectInto takes a history through a new reflector, as often as the benchmark asks.
func reflectInto(b *testing.B, h history, build func(cache.ReflectorStore) (run func(context.Context))) {
	size, syncs, updates := len(h.Keys), &meter{b: b}, &meter{b: b}
	var heap, listed float64
	for b.Loop() {
		b.StopTimer()
		ctx, cancel := context.WithCancel(b.Context())
		var running sync.WaitGroup
		empty := liveHeap()
		store := summaries{newCounter(size), map[types.UID][]byte{}, func() {
			before := processCPU(b)
			listed = liveHeap() - empty
			syncs.cpu -= processCPU(b) - before
		}}
		syncs.measure(size, func() {
			running.Go(func() { build(store)(ctx) })
			store.wait(b)
		})
		for n, pass := range h.passes {
			store.expect(size)
			updates.measure(size, func() {
				h.Send(pass.events)
				store.wait(b)
			})
			if n == 0 {
				heap = liveHeap() - empty
			}
		}
		cancel()
		if running.Wait(); len(store.byUID) != size {
			b.Fatalf("the store has %d objects, want %d", len(store.byUID), size)
		}
		b.StartTimer()
	}
	syncs.report("object")
	updates.report("update")
	b.ReportMetric(heap/float64(size), "live-B/object")
	b.ReportMetric(listed/float64(size), "listed-B/object")
	b.ReportMetric(0, "ns/op")
}
