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
	"github.com/safeinformer/safeinformer/internal/apitest"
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

// decodedCollection is ConfigMaps that an informer gets already decoded.
type decodedCollection struct {
	version int
	events  chan watch.Event
}

// newDecodedCollection returns a collection of size objects, and an informer on it.
func newDecodedCollection(i impl, size int) (*decodedCollection, subject) {
	c := &decodedCollection{version: apitest.RecordedVersions, events: make(chan watch.Event, size)}
	list := &corev1.ConfigMapList{Items: c.nextStates(size)}
	list.ResourceVersion = strconv.Itoa(c.version)
	source := decodedSource{&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			return watch.NewProxyWatcher(c.events), nil
		},
	}}
	build := informer.New
	if i == stock {
		build = cache.NewSharedIndexInformer
	}
	return c, alone(build(source, &corev1.ConfigMap{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
}

// nextStates returns a new version of each of the first count objects.
func (c *decodedCollection) nextStates(count int) []corev1.ConfigMap {
	states := make([]corev1.ConfigMap, count)
	for n := range states {
		c.version++
		states[n].ObjectMeta = metav1.ObjectMeta{
			Namespace: "team-" + strconv.Itoa(n%40), Name: "settings-" + strconv.Itoa(n), ResourceVersion: strconv.Itoa(c.version),
		}
	}
	return states
}

func (c *decodedCollection) send(states []corev1.ConfigMap) {
	for n := range states {
		c.events <- watch.Event{Type: watch.Modified, Object: &states[n]}
	}
}

func deliver(b *testing.B, i impl, handlers int) {
	collection, s := newDecodedCollection(i, objects)
	first, stop := s.run(b, objects)
	defer stop()
	counters := []*counter{first}
	for len(counters) < handlers {
		handler := s.handle(b, objects)
		handler.wait(b)
		counters = append(counters, handler)
	}
	repeat(b, "event", func(m *meter) {
		states := collection.nextStates(objects)
		for _, handler := range counters {
			handler.expect(objects)
		}
		m.measure(objects, func() {
			collection.send(states)
			for _, handler := range counters {
				handler.wait(b)
			}
		})
	})
}
