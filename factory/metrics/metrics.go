// Package metrics exports a factory's status to Prometheus.
//
// Every series has the label factory, and all but the first also have resource:
//
//	safeinformer_factory_ready                            1 while the factory is ready
//	safeinformer_informer_ready                           1 while the informer is
//	safeinformer_informer_state{state}                    1 for its state, 0 for the others
//	safeinformer_informer_objects                         objects in its store
//	safeinformer_informer_set_aside_objects               objects that it cannot decode or transform
//	safeinformer_informer_streams                         its streams, one for each namespace
//	safeinformer_informer_failing_streams                 those whose last request failed
//	safeinformer_informer_last_contact_timestamp_seconds  of the stream that has been silent longest
//	safeinformer_informer_relists_total                   lists since the first sync
//	safeinformer_informer_handlers                        its handlers
//	safeinformer_informer_handler_backlog                 calls waiting for the one that is furthest behind
//
// No label holds a namespace, a handler or an error, so there is a fixed number of
// series for each informer.
package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/safeinformer/safeinformer/factory"
)

var states = []factory.State{
	factory.NotStarted, factory.Syncing, factory.Watching, factory.Polling,
	factory.Retrying, factory.NotInstalled, factory.Stopped, factory.Failed,
}

// figure is a metric that has one value for each informer.
type figure struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(factory.InformerStatus) float64
}

type collector struct {
	factory      factory.Lifecycle
	ready, state *prometheus.Desc
	figures      []figure
}

// NewCollector returns a collector that reads f's status at each scrape. name is
// the value of the factory label, so collectors of several factories can share a
// registry.
func NewCollector(name string, f factory.Lifecycle) prometheus.Collector {
	describe := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("safeinformer_"+metric, help, labels, prometheus.Labels{"factory": name})
	}
	gauge := func(metric, help string, value func(factory.InformerStatus) float64) figure {
		return figure{describe("informer_"+metric, help, "resource"), prometheus.GaugeValue, value}
	}
	return &collector{
		factory: f,
		ready:   describe("factory_ready", "Whether the factory runs and all of its informers are ready."),
		state:   describe("informer_state", "Whether the informer is in the state.", "resource", "state"),
		figures: []figure{
			gauge("ready", "Whether the informer has synced and no watch has been down for long.",
				func(s factory.InformerStatus) float64 { return oneIf(s.Ready) }),
			gauge("objects", "Objects in the informer's store.",
				func(s factory.InformerStatus) float64 { return float64(s.Objects) }),
			gauge("set_aside_objects", "Objects that cannot be decoded or transformed.",
				func(s factory.InformerStatus) float64 { return float64(len(s.SetAside)) }),
			gauge("streams", "List/watch loops, one for each namespace.",
				func(s factory.InformerStatus) float64 { return float64(len(s.Streams)) }),
			gauge("failing_streams", "List/watch loops whose last request failed.", failingStreams),
			gauge("last_contact_timestamp_seconds", "When the stream that has been silent longest last heard from the server, or 0.", lastContact),
			gauge("handlers", "Registered event handlers.",
				func(s factory.InformerStatus) float64 { return float64(len(s.Handlers)) }),
			gauge("handler_backlog", "Calls waiting for the handler that is furthest behind.",
				func(s factory.InformerStatus) float64 { return float64(s.MaxBacklog()) }),
			{
				describe("informer_relists_total", "Lists since the informer first synced.", "resource"), prometheus.CounterValue,
				func(s factory.InformerStatus) float64 { return float64(s.Relists) },
			},
		},
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.ready
	descs <- c.state
	for _, f := range c.figures {
		descs <- f.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- metric
	}
	status := c.factory.InformerStatus()
	emit(c.ready, prometheus.GaugeValue, oneIf(status.Ready))

	var resources []string
	for _, informer := range status.Informers {
		// Go types of two packages can share a name, and a repeated series fails the scrape.
		resource := informer.Resource
		for slices.Contains(resources, resource) {
			resource += "'"
		}
		resources = append(resources, resource)

		for _, state := range states {
			emit(c.state, prometheus.GaugeValue, oneIf(informer.State == state), resource, string(state))
		}
		for _, f := range c.figures {
			emit(f.desc, f.kind, f.value(informer), resource)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func failingStreams(s factory.InformerStatus) (failing float64) {
	for _, stream := range s.Streams {
		failing += oneIf(stream.LastError != "")
	}
	return failing
}

func lastContact(s factory.InformerStatus) float64 {
	if s.LastContact.IsZero() {
		return 0
	}
	return float64(s.LastContact.UnixMilli()) / 1000
}
