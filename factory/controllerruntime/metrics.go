package controllerruntime

import (
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/safeinformer/safeinformer/factory/metrics"
)

// registerMetrics adds the metrics of the informers and the election to controller-runtime's registry. Their
// label "factory" or "elector" is "manager", with a number after it for further managers in one process.
func (m *termManager) registerMetrics() (unregister func()) {
	for n, name := 2, "manager"; ; n, name = n+1, fmt.Sprint("manager-", n) {
		var all collectors
		if m.cache != nil {
			all = append(all, metrics.NewCollector(name, m.cache.set))
		}
		if m.election != nil {
			all = append(all, metrics.NewElectionCollector(name, m.election.elector))
		}
		if len(all) == 0 {
			return func() {}
		}
		switch err := all.register(); {
		case err == nil:
			return all.unregister
		case !errors.As(err, &prometheus.AlreadyRegisteredError{}):
			m.GetLogger().Error(err, "Could not register the metrics of the informers and the election")
			return func() {}
		}
	}
}

// collectors are those of one manager, which share a name.
type collectors []prometheus.Collector

// register registers all or none.
func (c collectors) register() error {
	for n, collector := range c {
		if err := ctrlmetrics.Registry.Register(collector); err != nil {
			c[:n].unregister()
			return err
		}
	}
	return nil
}

func (c collectors) unregister() {
	for _, collector := range c {
		ctrlmetrics.Registry.Unregister(collector)
	}
}

// forgetMetricsOf deletes the series of controllers that have stopped, as a restart does. Their gauges would
// otherwise stay at their last values, and a standby would seem to have a deep queue or a stuck worker.
func forgetMetricsOf(controllers []string) {
	for _, vector := range controllerMetrics() {
		for _, name := range controllers {
			vector.DeletePartialMatch(prometheus.Labels{"controller": name})
		}
	}
}

type metricVector interface {
	DeletePartialMatch(prometheus.Labels) int
}

// controllerMetrics returns controller-runtime's metrics of controllers and queues. They are private to it,
// but a registry hands a collector out to whoever tries to register one with the same description.
func controllerMetrics() (vectors []metricVector) {
	registry, ok := ctrlmetrics.Registry.(prometheus.Collector)
	if !ok {
		return nil
	}
	descriptions, wanted := make(chan *prometheus.Desc), []*prometheus.Desc(nil)
	go func() {
		defer close(descriptions)
		registry.Describe(descriptions)
	}()
	for d := range descriptions {
		if text := d.String(); strings.Contains(text, `fqName: "workqueue_`) || strings.Contains(text, `fqName: "controller_runtime_`) {
			wanted = append(wanted, d)
		}
	}
	for _, d := range wanted {
		err := ctrlmetrics.Registry.Register(describedAs{d})
		if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
			if vector, ok := taken.ExistingCollector.(metricVector); ok {
				vectors = append(vectors, vector)
			}
		} else if err == nil { // Its owner has unregistered it meanwhile.
			ctrlmetrics.Registry.Unregister(describedAs{d})
		}
	}
	return vectors
}

// describedAs is a collector with a description and no metrics.
type describedAs struct{ description *prometheus.Desc }

func (d describedAs) Describe(to chan<- *prometheus.Desc) { to <- d.description }
func (describedAs) Collect(chan<- prometheus.Metric)      {}
