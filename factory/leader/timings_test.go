package leader_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func timings(lease, renew, retry time.Duration) leader.Config {
	return leader.Config{Namespace: "default", Name: "lock", LeaseDuration: lease, RenewDeadline: renew, RetryPeriod: retry}
}

func describe(c leader.Config) string {
	return fmt.Sprint(c.LeaseDuration, ",", c.RenewDeadline, ",", c.RetryPeriod)
}

func clientGoAccepts(c leader.Config) bool {
	_, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          &resourcelock.LeaseLock{LockConfig: resourcelock.ResourceLockConfig{Identity: "plain"}},
		LeaseDuration: c.LeaseDuration, RenewDeadline: c.RenewDeadline, RetryPeriod: c.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	return err == nil
}

// randomTimings are often within a nanosecond of one of client-go's limits. None is zero.
func randomTimings(random *rand.Rand, longest time.Duration) leader.Config {
	near := func(limit time.Duration) time.Duration {
		if random.IntN(3) == 0 {
			return max(1, limit-1+time.Duration(random.IntN(3)))
		}
		return 1 + limit/4 + time.Duration(random.Int64N(int64(1+limit/4*3)))
	}
	shortest := min(2*s, longest/2)
	lease := shortest + time.Duration(random.Int64N(int64(longest-shortest)))
	if lease > s && random.IntN(2) == 0 {
		lease = lease.Truncate(s)
	}
	renew := near(lease)
	return timings(lease, renew, near(time.Duration(float64(renew)/leaderelection.JitterFactor)))
}

func TestTimingsAreAcceptedExactlyWhenClientGoAcceptsThem(t *testing.T) {
	random, counts := rand.New(rand.NewPCG(1, 0)), map[bool]int{}
	for _, longest := range []time.Duration{10, 200 * ms, 2 * s, 4 * s, time.Minute, 24 * time.Hour, math.MaxInt64} {
		for range 500 {
			config := randomTimings(random, longest)
			_, err := leader.New(new(link).config(), config)
			want := clientGoAccepts(config)
			counts[want]++
			if want != (err == nil) {
				t.Fatalf("%s: client-go accepts them: %t; our error: %v", describe(config), want, err)
			}
		}
	}
	if counts[true] < 1000 || counts[false] < 100 {
		t.Errorf("%d accepted and %d refused are too few", counts[true], counts[false])
	}
}

func TestAnyTimingsKeepAHealthyTermAndEndALostOneInTime(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	configs := []leader.Config{timings(15*s, 10*s, 5*s), timings(2999*ms, 2998*ms, 2490*ms), timings(2*s, 1999*ms, 990*ms), timings(2*s, 1999*ms, 720*ms)}
	configs = append(configs, timings(200*ms, 100*ms, 50*ms), timings(150*ms, 110*ms, 10*ms), timings(s, 500*ms, 100*ms), timings(1999*ms, 1998*ms, 1600*ms))
	for len(configs) < 50 {
		if config := randomTimings(random, []time.Duration{4 * s, time.Minute}[len(configs)%2]); clientGoAccepts(config) {
			configs = append(configs, config)
		}
	}
	for _, config := range configs {
		t.Run(describe(config), func(t *testing.T) {
			inWorld(t, func(w *world) {
				lease := max(config.LeaseDuration, 2*s)
				w.at(time.Duration(random.Int64N(int64(s)))) // Rivals see only whole seconds.
				config.Identity = "a"
				a := w.replica(config)
				a.set(slowReplies(min(50*ms, config.RenewDeadline*2/5)))
				a.start(stopsIn(lease))
				time.Sleep(5 * lease)
				won := w.plainRival(lease, lease/50)
				time.Sleep(lease + time.Duration(random.Int64N(int64(lease))))
				a.is(leader.Leading, 1)
				a.set(silent)
				expectError(w, "Run", a.result(), leader.ErrWorkStuck)
				if gaveUp, rival := time.Now(), <-won; !gaveUp.Before(rival) {
					w.Errorf("the rival led %v before Run returned", gaveUp.Sub(rival))
				}
				time.Sleep(lease) // Until the stuck work returns.
			})
		})
	}
}

func TestTimingsThatLeaveNoTimeToStop(t *testing.T) {
	for _, c := range []struct {
		config           leader.Config
		stored           int32
		cancelled, stuck time.Duration
		logged           int
	}{
		{timings(15*s, 10*s, 5*s), 15, 12 * s, 14400 * ms, 1},
		{timings(15900*ms, 10*s, 5*s), 15, 12 * s, 14400 * ms, 1},
		{timings(15*s, 14*s, 11*s), 15, 12 * s, 14400 * ms, 1},
		{timings(60*s, 50*s, 10*s), 60, 57 * s, 59400 * ms, 1},
		{timings(2900*ms, 2800*ms, 2200*ms), 2, 1600 * ms, 1920 * ms, 1},
		// These leave some, however little.
		{timings(15*s, 10*s, 4900*ms), 15, 14900 * ms, 14980 * ms, 0},
		{timings(15500*ms, 10*s, 2*s), 15, 12 * s, 14400 * ms, 0},
	} {
		t.Run(describe(c.config), func(t *testing.T) {
			inWorld(t, func(w *world) {
				ctx, logged := w.logging("no time to stop")
				a := w.replica(c.config).startIn(ctx, stopsIn(time.Minute))
				expect(w, "the stored duration", *w.lease.Spec.LeaseDurationSeconds, c.stored)
				a.set(refused)
				w.at(c.cancelled - ms)
				a.is(leader.Leading, 1)
				w.at(c.cancelled)
				a.is(leader.Stopping, 1)
				expectError(w, "Run", a.result(), leader.ErrWorkStuck)
				expect(w, "the time of the error", time.Since(w.began), c.stuck)
				w.at(time.Hour)
				a.set(nil)
				a.startIn(ctx, obedient).is(leader.Leading, 2)
				expect(w, "log lines", len(logged), c.logged)
			})
		})
	}
}

func TestALeaseUnderTwoSecondsIsRaised(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, logged := w.logging("LeaseDuration was raised")
		a := w.replica(timings(200*ms, 100*ms, 50*ms)).startIn(ctx, obedient)
		expect(w, "the stored duration", *w.lease.Spec.LeaseDurationSeconds, 2)
		a.set(silent)
		w.at(150*ms - 1)
		a.is(leader.Leading, 1)
		w.at(150 * ms)
		expect(w, "the state is Leading", a.Status().State == leader.Leading, false)
		a.set(nil)
		w.at(5 * s)
		a.is(leader.Leading, 2)
		expect(w, "log lines", len(logged), 1)
	})
}

func TestShortTimingsLeaveTimeToConnectAndToRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(timings(200*ms, 100*ms, 50*ms))
		a.set(only(http.MethodGet, slowReplies(900*ms)))
		a.start(obedient)
		w.at(5 * s)
		a.is(leader.Leading, 1)
		a.cancel()
		expectError(w, "Run", a.result(), nil)
		expect(w, "the holder", w.holder(), "")
	})
}

func TestALeaseTooLongToStoreIsCutShort(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replica(timings((math.MaxInt32+1)*s, 0, 0)).start(obedient).is(leader.Leading, 1)
		expect(w, "the stored duration", *w.lease.Spec.LeaseDurationSeconds, math.MaxInt32)
	})
}
