package metrics_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/factory/metrics"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// campaign runs an elector for the lease garden/gardener until the test ends, and returns its collector.
func campaign(t *testing.T, client *fake.Clientset, identity string, config leader.Config) prometheus.Collector {
	elector, err := leader.NewWithLock(&resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardener"},
		Client:    client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}, config)
	apitest.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		if err := elector.Run(t.Context(), func(term context.Context) error { <-term.Done(); return nil }); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	synctest.Wait()
	return metrics.NewElectionCollector(identity, elector)
}

func TestTheElectionCollectorFollowsALeaderAndAStandby(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		client := fake.NewClientset()
		client.PrependReactor("*", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("down")
		})
		expect := func(c prometheus.Collector, name string, least, most float64, labels ...string) {
			t.Helper()
			synctest.Wait()
			if got, found := sample(t, c, "election_"+name, append(labels, "garden/gardener")...); !found || got < least || got > most {
				t.Errorf("%s%v is %v (found: %t), want %v to %v", name, labels, got, found, least, most)
			}
		}
		a := campaign(t, client, "a", leader.Config{})
		b := campaign(t, client, "b", leader.Config{})
		time.Sleep(time.Minute + time.Second)
		expect(a, "leading", 1, 1)
		expect(a, "terms_total", 1, 1)
		expect(a, "last_renewal_age_seconds", 1, 1)
		expect(a, "lease_duration_seconds", 15, 15)
		expect(b, "leading", 0, 0)
		expect(b, "terms_total", 0, 0)
		expect(b, "state", 1, 1, "Standby")
		expect(b, "last_renewal_age_seconds", 0, 4.4) // It reads the lease at least that often.

		down.Store(true)
		time.Sleep(time.Minute)
		expect(a, "leading", 0, 0)
		expect(a, "terms_total", 1, 1)
		expect(a, "state", 1, 1, "Unreachable")
		expect(a, "last_renewal_age_seconds", 61, 61)
		expect(b, "last_renewal_age_seconds", 60, 64.4)

		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(a, b)
		if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
			t.Errorf("lint: %v, %v", problems, err)
		}
	})
}

func TestReadingALeaseThatNobodyRenewsIsNoRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var frozen atomic.Bool
		client := fake.NewClientset()
		client.PrependReactor("update", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return frozen.Load(), nil, errors.New("read-only")
		})
		campaign(t, client, "a", leader.Config{})
		frozen.Store(true)
		b := campaign(t, client, "b", leader.Config{})
		time.Sleep(time.Minute)
		if age, _ := sample(t, b, "election_last_renewal_age_seconds"); age != 60 {
			t.Errorf("the age is %v", age)
		}
	})
}

func TestADisabledElectorLeadsWithNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := campaign(t, fake.NewClientset(), "a", leader.Config{Disabled: true})
		leading, _ := sample(t, c, "election_leading")
		if _, hasAge := sample(t, c, "election_last_renewal_age_seconds"); leading != 1 || hasAge {
			t.Errorf("leading is %v, and there is an age: %t", leading, hasAge)
		}
	})
}
