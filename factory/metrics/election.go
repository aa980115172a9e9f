package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/safeinformer/safeinformer/factory/leader"
)

var electionStates = []leader.State{
	leader.Idle, leader.Campaigning, leader.Standby, leader.Unreachable, leader.Leading, leader.Stopping, leader.Stuck,
}

type electionCollector struct {
	elector                                          *leader.Elector
	leading, state, terms, renewalAge, leaseDuration *prometheus.Desc
}

// NewElectionCollector returns a collector that reads e's status at each scrape. name is the value
// of the elector label, so collectors of several electors can share a registry.
func NewElectionCollector(name string, e *leader.Elector) prometheus.Collector {
	describe := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("safeinformer_election_"+metric, help, append([]string{"lease"}, labels...), prometheus.Labels{"elector": name})
	}
	return &electionCollector{
		elector:       e,
		leading:       describe("leading", "Whether this replica is in a term."),
		state:         describe("state", "Whether the elector is in the state.", "state"),
		terms:         describe("terms_total", "Terms that this replica has begun."),
		renewalAge:    describe("last_renewal_age_seconds", "Time since this replica renewed the lease, or saw that another had."),
		leaseDuration: describe("lease_duration_seconds", "How long after a renewal another replica may take the lease."),
	}
}

func (c *electionCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.leading, c.state, c.terms, c.renewalAge, c.leaseDuration} {
		descs <- desc
	}
}

func (c *electionCollector) Collect(metrics chan<- prometheus.Metric) {
	emit, status := emitter(metrics), c.elector.Status()
	emit(c.leading, prometheus.GaugeValue, oneIf(status.State == leader.Leading), status.Lease)
	emit(c.terms, prometheus.CounterValue, float64(status.Terms), status.Lease)
	for _, state := range electionStates {
		emit(c.state, prometheus.GaugeValue, oneIf(status.State == state), status.Lease, string(state))
	}
	if status.LeaseDuration > 0 {
		emit(c.leaseDuration, prometheus.GaugeValue, status.LeaseDuration.Seconds(), status.Lease)
	}
	if !status.LastRenewal.IsZero() {
		emit(c.renewalAge, prometheus.GaugeValue, time.Since(status.LastRenewal).Seconds(), status.Lease)
	}
}
