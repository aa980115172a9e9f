package informer_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestBothHaveTheSameMetrics(t *testing.T) {
	both(t, func(s *subject) {
		name, err := cache.NewInformerName(s.Name())
		must(s.T, err)
		defer name.Release()
		m, id, lw := &metrics{}, name.WithResource(gardenv1.SchemeGroupVersion.WithResource("cacti")), apitest.ListWatch(s.server.Clientset())
		if s.Name() == t.Name()+"/client-go" {
			s.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(lw, &gardenv1.Cactus{},
				cache.SharedIndexInformerOptions{Identifier: id, InformerMetricsProvider: m})
		} else {
			s.SharedIndexInformer = informer.NewWithOptions(lw, &gardenv1.Cactus{}, informer.Options{Identifier: id, InformerMetricsProvider: m})
		}
		s.run()
		synctest.Wait()
		apitest.Equal(s.T, "metrics", slices.Compact(slices.Sorted(slices.Values(m.made))), "latency", "queue", "version")
		s.expect("the store's version", m.version.value == 2)
	})
}

type metric struct {
	mu    sync.Mutex
	value float64
}

func (m *metric) Observe(float64) {}

func (m *metric) Set(value float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value = value
}

// metrics notes which metrics are asked for.
type metrics struct {
	made    []string
	version metric
}

func (m *metrics) NewQueuedItemMetric(cache.InformerNameAndResource) cache.GaugeMetric {
	m.made = append(m.made, "queue")
	return &metric{}
}

func (m *metrics) NewProcessingLatencyMetric(cache.InformerNameAndResource) cache.HistogramMetric {
	m.made = append(m.made, "latency")
	return &metric{}
}

func (m *metrics) NewStoreResourceVersionMetric(cache.InformerNameAndResource) cache.GaugeMetric {
	m.made = append(m.made, "version")
	return &m.version
}
