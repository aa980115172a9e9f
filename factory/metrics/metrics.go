package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/internal/retry"
)

var states = []factory.State{
	factory.NotStarted, factory.Syncing, factory.Watching, factory.Unknown, factory.Polling,
	factory.Retrying, factory.NotInstalled, factory.Stopped, factory.Failed,
}

// figure is a metric that has one value for each informer.
type figure struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(factory.InformerStatus) float64
}

type collector struct {
	factory                factory.Lifecycle
	ready, state, failures *prometheus.Desc
	figures                []figure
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
		factory:  f,
		ready:    describe("factory_ready", "Whether the factory runs and all of its informers are ready."),
		state:    describe("informer_state", "Whether the informer is in the state.", "resource", "state"),
		failures: describe("informer_failed_requests_total", "Lists, watches and freshness proofs that failed, by kind of fault.", "resource", "fault"),
		figures: []figure{
			gauge("ready", "Whether the informer has synced and no watch has been down for long.",
				func(s factory.InformerStatus) float64 { return oneIf(s.Ready) }),
			gauge("objects", "Objects in the informer's store.",
				func(s factory.InformerStatus) float64 { return float64(s.Objects) }),
			gauge("encoded_objects", "Objects that a controller-runtime cache holds encoded.",
				func(s factory.InformerStatus) float64 { return float64(s.EncodedObjects) }),
			gauge("encoded_bytes", "What the encoded objects take at rest, apart from keys and indexes.",
				func(s factory.InformerStatus) float64 { return float64(s.EncodedBytes) }),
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
	descs <- c.failures
	for _, f := range c.figures {
		descs <- f.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	emit := emitter(metrics)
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
		for reason := range retry.Reasons { // Zeros too, or a rate would miss the first failure.
			emit(c.failures, prometheus.CounterValue, float64(informer.Failures[reason.String()]), resource, reason.String())
		}
		for _, f := range c.figures {
			emit(f.desc, f.kind, f.value(informer), resource)
		}
	}
}

// emitter returns a function that sends one sample to a scrape.
func emitter(metrics chan<- prometheus.Metric) func(*prometheus.Desc, prometheus.ValueType, float64, ...string) {
	return func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- metric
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
