//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/factory/metrics"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

func TestAlertRulesPassPromtool(t *testing.T) {
	const cases = "testdata/alerts_test.yaml"
	if output, err := exec.CommandContext(t.Context(), prometheusTool(t, "promtool"), "test", "rules", cases).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	rules, err := os.ReadFile(shippedRules)
	must(t, err)
	tested, err := os.ReadFile(cases)
	must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(tested), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test in %s", alert[1], cases)
		}
	}
}

// drill is a healthy program, and a fault for it.
type drill struct {
	collector prometheus.Collector
	strike    func() (heal func())
}

// drills has, by the name of each alert, the faults that it is for.
var drills = map[string]map[string]func(*testing.T, *site) drill{
	"SafeinformerServerUnreachable": {"refused": striking(configMaps, refused), "502": striking(cacti, badGateway)},
	"SafeinformerServerFailing":     {"429": striking(configMaps, tooManyRequests), "503": striking(cacti, unavailable)},
	"SafeinformerAccessDenied":      {"role revoked": striking(configMaps, forbidden)},
	"SafeinformerResourceMissing":   {"CRD deleted": striking(forecasts, uninstalled)},
	"SafeinformerBadObjects": {
		"undecodable": striking(cacti, spoiled), "set aside": striking(cacti, spoiled, factory.SetAsideBadObjects(true)),
	},
	"SafeinformerCacheNotReady":      {"watch revoked": striking(configMaps, watchForbidden)},
	"SafeinformerHandlerBehind":      {"blocked handler": striking(configMaps, blockedHandler)},
	"SafeinformerNoLeader":           {"only replica cut off": cutOffLeader(false)},
	"SafeinformerLeaseUnreachable":   {"standby cut off": cutOffStandby},
	"SafeinformerLeadershipFlapping": {"lease taken again and again": flapping},
	"SafeinformerWorkStuck":          {"work that ignores its term": cutOffLeader(true)},
}

// TestAlerts has a real Prometheus scrape one program for each fault. An alert's condition holds once
// it is pending. How long it then takes to fire is left to promtool.
func TestAlerts(t *testing.T) {
	t.Parallel()
	const standby = "healthy standby"
	jobs := []string{standby}
	for _, faults := range drills {
		jobs = slices.AppendSeq(jobs, maps.Keys(faults))
	}
	m, s := startMonitor(t, jobs...), kubeSite(t)
	s.install(t, forecasts)
	m.watch(t, standby, healthyStandby(t, s)...)

	g := &together{t: t}
	for alert, faults := range drills {
		for job, prepare := range faults {
			g.run(job, func(t *testing.T) {
				d := prepare(t, s)
				m.watch(t, job, d.collector)
				m.expectQuiet(t, job)
				heal := d.strike()
				if heal != nil {
					heal = sync.OnceFunc(heal)
					defer heal()
				}
				m.await(t, `ALERTS{job=%q, alertname=%q}`, job, alert)
				if heal != nil {
					heal()
					m.await(t, `absent(ALERTS{job=%q})`, job)
				}
			})
		}
	}
	g.Wait()

	m.expectQuiet(t, standby)
	if loaded, want := m.alerts(t), slices.Sorted(maps.Keys(drills)); !slices.Equal(loaded, want) {
		t.Errorf("the alerts are %v, and those with a drill are %v", loaded, want)
	}
	checkDashboard(t, m, standby)
}

// checkDashboard wants each panel's query to give data for a job, with the labels that its legend shows.
func checkDashboard(t *testing.T, m *monitor, job string) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile(shippedDashboard)
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$job", job, "$instance", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			found, err := m.query(variables.Replace(target.Expr))
			if err != nil || len(found) == 0 {
				t.Errorf("%s gives no data: %v", target.Expr, err)
				continue
			}
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if found[0].Metric[label[1]] == "" {
					t.Errorf("%s gives no label %s", target.Expr, label[1])
				}
			}
		}
	}
}

func striking(k kind, f fault, options ...factory.Option) func(*testing.T, *site) drill {
	return func(t *testing.T, s *site) drill {
		setup := usual(k)
		setup.options = options
		r := newRig(t, s, setup).warm()
		return drill{metrics.NewCollector("main", r.factory), func() func() { return f.strike([]*rig{r}) }}
	}
}

var (
	spoiled = fault{strike: each(func(r *rig) func() {
		r.patch("updated", `{"spec":{"water":[]}}`)
		return func() { r.patch("updated", `{"spec":{"water":1}}`) }
	})}

	blockedHandler = fault{strike: each(func(r *rig) func() {
		release := make(chan struct{})
		_, err := r.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) { <-release }})
		must(r.T, err)
		for range 100 {
			r.update("updated")
		}
		return func() { close(release) }
	})}
)

// replica is an elector behind a proxy of its own.
type replica struct {
	*leader.Elector
	proxy *proxy.Proxy
}

var (
	// briskLease is lost within seconds. steadyLease is not lost to a busy machine.
	briskLease  = leader.Config{LeaseDuration: 8 * time.Second, RenewDeadline: 6 * time.Second, RetryPeriod: 250 * time.Millisecond}
	steadyLease = leader.Config{LeaseDuration: time.Minute, RenewDeadline: 40 * time.Second, RetryPeriod: 500 * time.Millisecond}
)

func untilCancelled(term context.Context) { <-term.Done() }

// newReplica campaigns for a lease that is named after the test, and returns once it is in the state.
func newReplica(t *testing.T, s *site, config leader.Config, state leader.State, work func(term context.Context)) replica {
	p, err := proxy.Start(s.Access, proxy.HTTP2)
	must(t, err)
	config.Namespace, config.Name = metav1.NamespaceDefault, leaseOf(t)
	elector, err := leader.New(p.Config(), config)
	must(t, err)
	result := make(chan error)
	go func() {
		result <- elector.Run(klog.NewContext(t.Context(), logr.Discard()), func(term context.Context) error { work(term); return nil })
	}()
	t.Cleanup(func() {
		must(t, <-result)
		must(t, p.Stop())
	})
	r := replica{elector, p}
	r.await(t, func(status leader.Status) bool { return status.State == state })
	return r
}

func leaseOf(t *testing.T) string {
	return strings.NewReplacer("/", "-", "_", "-").Replace(strings.ToLower(t.Name()))
}

func (r replica) await(t *testing.T, holds func(leader.Status) bool) {
	t.Helper()
	must(t, await(t.Context(), patience, func() error {
		if status := r.Status(); !holds(status) {
			return fmt.Errorf("the elector is %v, after %d terms", status, status.Terms)
		}
		return nil
	}))
}

func (r replica) collector() prometheus.Collector {
	return metrics.NewElectionCollector("main", r.Elector)
}

func cutOffLeader(stuck bool) func(*testing.T, *site) drill {
	return func(t *testing.T, s *site) drill {
		var busy sync.Mutex // Work cannot return while this is held.
		config := briskLease
		config.WaitForStuckWork = true
		r := newReplica(t, s, config, leader.Leading, func(term context.Context) {
			<-term.Done()
			busy.Lock()
			defer busy.Unlock()
		})
		return drill{r.collector(), func() func() {
			off := r.proxy.Refuse()
			if !stuck {
				return off
			}
			busy.Lock()
			return func() {
				off()
				busy.Unlock()
			}
		}}
	}
}

func cutOffStandby(t *testing.T, s *site) drill {
	newReplica(t, s, steadyLease, leader.Leading, untilCancelled)
	r := newReplica(t, s, steadyLease, leader.Standby, untilCancelled)
	return drill{r.collector(), r.proxy.Refuse}
}

// flapping has no cure but time.
func flapping(t *testing.T, s *site) drill {
	r := newReplica(t, s, steadyLease, leader.Leading, untilCancelled)
	leases := kubernetes.NewForConfigOrDie(s.Config()).CoordinationV1().Leases(metav1.NamespaceDefault)
	return drill{r.collector(), func() func() {
		for range 5 {
			terms := r.Status().Terms
			_, err := leases.Patch(t.Context(), leaseOf(t), types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`), metav1.PatchOptions{})
			must(t, err)
			r.await(t, func(status leader.Status) bool { return status.Terms > terms })
		}
		return nil
	}}
}

// healthyStandby returns the collectors of a replica that has all that looks wrong and is not: an optional kind
// that is missing, an optional namespace that is refused, informers that only a term runs, a connection that
// is dropped now and then, and a leader that nobody scrapes.
func healthyStandby(t *testing.T, s *site) []prometheus.Collector {
	newReplica(t, s, steadyLease, leader.Leading, untilCancelled)
	standby := newReplica(t, s, steadyLease, leader.Standby, untilCancelled)

	r := newRig(t, s, setup{kind: configMaps, options: []factory.Option{factory.WithReadinessGrace(30 * time.Second)}}).warm()
	tenants := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(r.proxy.Config()), 0, factory.WithOptionalNamespaces(r.namespace, "refused"))
	tenants.Core().V1().ConfigMaps().Informer()
	addOns := dynamic.NewDynamicSharedInformerFactory(s.admin, 0, factory.Optional())
	addOns.ForResource(cacti.resource.GroupVersion().WithResource("mosses")).Informer()
	tenants.StartWithContext(t.Context())
	addOns.Start(t.Context().Done())
	t.Cleanup(tenants.Shutdown)
	t.Cleanup(addOns.Shutdown)
	must(t, factory.Group(tenants, addOns).WaitForFresh(t.Context()))

	inTerms := kube.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(s.Config()), 0)
	t.Cleanup(inTerms.Shutdown)
	term, endTerm := context.WithCancel(t.Context())
	view := inTerms.View(term)
	view.Core().V1().Secrets().Informer()
	view.StartWithContext(term)
	must(t, view.WaitForCacheSyncWithContext(term).AsError())
	endTerm()
	view.Shutdown()
	inTerms.Core().V1().Pods().Informer()

	var dropping sync.WaitGroup
	t.Cleanup(dropping.Wait)
	dropping.Go(func() {
		wait.UntilWithContext(t.Context(), func(context.Context) { r.proxy.Disconnect() }, 5*time.Second)
	})
	return []prometheus.Collector{standby.collector(), metrics.NewCollector("main", factory.Group(r.factory, tenants, addOns, inTerms))}
}
