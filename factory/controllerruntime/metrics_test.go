package controllerruntime_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// electionMetrics returns whether each manager leads, and its terms.
func (g *garden) electionMetrics() map[string]float64 {
	families, err := ctrlmetrics.Registry.Gather()
	must(g.T, err)
	values := map[string]float64{}
	for _, family := range families {
		if name := strings.TrimPrefix(family.GetName(), "safeinformer_election_"); name == "leading" || name == "terms_total" {
			for _, metric := range family.GetMetric() {
				values[metric.GetLabel()[0].GetValue()+" "+name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return values
}

func TestElectionMetricsOfTwoManagersOutlastTheirRounds(t *testing.T) {
	inGarden(t, func(g *garden) {
		expect := func(want map[string]float64) {
			g.Helper()
			if got := g.electionMetrics(); !maps.Equal(got, want) {
				g.Errorf("got %v, want %v", got, want)
			}
		}
		// This one has no election, and takes the first name for its informers.
		running := []*run{g.start(g.manager(g.options()))}
		var locks []*lease
		for range 2 {
			m, lock := g.elected()
			must(g.T, m.SetupEveryTerm(func(context.Context, manager.Manager) error { return nil }))
			running, locks = append(running, g.start(m)), append(locks, lock)
		}
		settle(time.Second)
		locks[0].lose()
		expect(map[string]float64{"manager-2 leading": 0, "manager-2 terms_total": 1, "manager-3 leading": 1, "manager-3 terms_total": 1})
		locks[0].regain()
		expect(map[string]float64{"manager-2 leading": 1, "manager-2 terms_total": 2, "manager-3 leading": 1, "manager-3 terms_total": 1})
		must(g.T, errors.Join(running[0].stop(), running[1].stop(), running[2].stop()))
		expect(nil)
	})
}
