package leader_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/safeinformer/safeinformer/factory/leader"
)

// plainRival starts client-go's own elector, and tells when it wins.
func (w *world) plainRival(lease, retry time.Duration) <-chan time.Time {
	config := (&link{world: w}).config()
	config.ContentType = "application/json"
	won := make(chan time.Time, 1)
	go leaderelection.RunOrDie(w.Context(), leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: "default", Name: "lock"},
			Client:     typedv1.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "plain"},
		},
		LeaseDuration: lease, RenewDeadline: lease / 2, RetryPeriod: retry,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { won <- time.Now() }, OnStoppedLeading: func() {}},
	})
	return won
}

// A plain rival cannot tell renewals within one second apart, so it takes the lease
// up to a second sooner than LeaseDuration after the last.
func TestAPlainRivalThatMissesRenewals(t *testing.T) {
	for _, cut := range []time.Duration{2050 * ms, 2550 * ms, 2950 * ms} {
		inWorld(t, func(w *world) {
			a := w.replica(leader.Config{Identity: "a", LeaseDuration: 2 * s, RenewDeadline: 1500 * ms, RetryPeriod: 100 * ms}).start(stopsIn(s))
			won := w.plainRival(2*s, 30*ms)
			w.at(cut)
			a.is(leader.Leading, 1)
			a.set(silent)
			expectError(w, "Run", a.result(), leader.ErrWorkStuck)
			if gaveUp, rival := time.Now(), <-won; !gaveUp.Before(rival) {
				w.Errorf("cut at %v: the rival led %v before Run returned", cut, gaveUp.Sub(rival))
			}
			w.at(6 * s)
		})
	}
}

func TestTermsNeverOverlapUnderRandomFaults(t *testing.T) {
	for seed, config := range []leader.Config{
		{LeaseDuration: 15 * s, RenewDeadline: 10 * s, RetryPeriod: 2 * s},
		{LeaseDuration: 2 * s, RenewDeadline: s, RetryPeriod: 200 * ms},
		{LeaseDuration: 15 * s, RenewDeadline: 10 * s, RetryPeriod: 5 * s},
		{LeaseDuration: 2900 * ms, RenewDeadline: 2800 * ms, RetryPeriod: 2200 * ms},
	} {
		inWorld(t, func(w *world) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
			stopTime := config.LeaseDuration - config.RenewDeadline - config.RetryPeriod
			if stopTime <= 0 {
				stopTime = config.LeaseDuration.Truncate(s) / 5
			}
			stop := stopsIn(stopTime / 4)
			var working, terms atomic.Int32
			var replicas []*replica
			for i := range 3 {
				config.Identity = fmt.Sprint(i)
				replicas = append(replicas, w.replica(config).start(func(term context.Context) error {
					terms.Add(1)
					defer working.Add(-1)
					if working.Add(1) > 1 {
						w.Errorf("two terms at %v", time.Since(w.began))
					}
					return stop(term)
				}))
			}
			for step := 0; step < 2000 && terms.Load() < 15; step++ {
				faults := []fault{nil, nil, nil, refused, silent, only(http.MethodGet, refused), slowReplies(upTo(config.RenewDeadline))}
				replicas[random.IntN(len(replicas))].set(faults[random.IntN(len(faults))])
				time.Sleep(upTo(config.LeaseDuration))
			}
			for _, r := range replicas {
				if r.Status().State == leader.Idle {
					w.Errorf("Run returned: %v", r.result())
				}
			}
			if terms.Load() < 15 {
				w.Errorf("only %d terms", terms.Load())
			}
		})
	}
}
