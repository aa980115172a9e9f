package bench

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
)

// decodedSource serves objects that need no decoding.
type decodedSource struct {
	*cache.ListWatch
}

func (decodedSource) IsWatchListSemanticsUnSupported() bool { return true }

// BenchmarkDelivery takes decoded updates through the store to every handler.
func BenchmarkDelivery(b *testing.B) {
	for _, handlers := range []int{1, 10} {
		b.Run(fmt.Sprintf("handlers=%d", handlers), func(b *testing.B) {
			compare(b, func(b *testing.B, i impl) { deliver(b, i, handlers) })
		})
	}
}

func deliver(b *testing.B, i impl, handlers int) {
	version := firstVersion
	nextStates := func() []corev1.ConfigMap {
		states := make([]corev1.ConfigMap, objects)
		for n := range states {
			version++
			states[n].ObjectMeta = metav1.ObjectMeta{
				Namespace: "team-" + strconv.Itoa(n%40), Name: "settings-" + strconv.Itoa(n), ResourceVersion: strconv.Itoa(version),
			}
		}
		return states
	}
	list := &corev1.ConfigMapList{Items: nextStates()}
	list.ResourceVersion = strconv.Itoa(version)
	events := make(chan watch.Event, objects)
	source := decodedSource{&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			return watch.NewProxyWatcher(events), nil
		},
	}}
	build := informer.New
	if i == stock {
		build = cache.NewSharedIndexInformer
	}
	s := alone(build(source, &corev1.ConfigMap{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
	first, stop := s.run(b, objects)
	defer stop()
	counters := []*counter{first}
	for len(counters) < handlers {
		handler := s.handle(b, objects)
		handler.wait(b)
		counters = append(counters, handler)
	}
	repeat(b, "event", func(m *meter) {
		states := nextStates()
		for _, handler := range counters {
			handler.expect(objects)
		}
		m.measure(objects, func() {
			for n := range states {
				events <- watch.Event{Type: watch.Modified, Object: &states[n]}
			}
			for _, handler := range counters {
				handler.wait(b)
			}
		})
	})
}
