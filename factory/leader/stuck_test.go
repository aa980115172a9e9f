package leader_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func TestTheErrorForStuckWorkNamesTheCures(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", stopsIn(5*s))
		a.set(refused)
		for _, cure := range []string{"WaitForStuckWork", "LeaseDuration"} {
			if err := a.result(); !errors.Is(err, leader.ErrWorkStuck) || !strings.Contains(err.Error(), cure) {
				w.Errorf("got %v, want ErrWorkStuck with %q", err, cure)
			}
		}
		w.at(time.Minute)
	})
}

func TestStuckWorkCanBeWaitedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, logged := w.logging(leader.ErrWorkStuck.Error())
		a := w.replica(leader.Config{Identity: "a", WaitForStuckWork: true}).startIn(ctx, stopsIn(5*s))
		a.set(refused)
		w.at(14400*ms - 1)
		a.is(leader.Stopping, 1)
		w.at(14400 * ms)
		a.is(leader.Stuck, 1)
		a.set(nil)
		contact := a.Status().LastContact
		w.at(17*s - 1)
		a.is(leader.Stuck, 1)
		expect(w, "the last contact", a.Status().LastContact, contact)
		w.at(17 * s)
		a.is(leader.Leading, 2)
		expect(w, "log lines", len(logged), 1)
	})
}

func TestAShutdownWaitsForStuckWorkToo(t *testing.T) {
	for cancelAt, want := range map[time.Duration]error{0: errWork, 20 * s: nil} {
		inWorld(t, func(w *world) {
			a := w.replica(leader.Config{Identity: "a", WaitForStuckWork: true}).start(func(context.Context) error {
				time.Sleep(time.Minute)
				return errWork
			})
			w.named("b", obedient)
			a.set(refused)
			w.at(cancelAt)
			a.cancel()
			w.at(50 * s)
			a.set(nil)
			expectError(w, "Run", a.result(), want)
			expect(w, "the time", time.Since(w.began), time.Minute)
			expect(w, "the holder", w.holder(), "b")
		})
	}
}

func TestCheckFailsWhileWorkLongOutlastsItsLease(t *testing.T) {
	for _, wait := range []bool{false, true} {
		inWorld(t, func(w *world) {
			a := w.replica(leader.Config{Identity: "a", WaitForStuckWork: wait}).start(stopsIn(time.Minute))
			a.set(refused)
			w.at(35 * s)
			expectError(w, "20s past the lease", a.Check(nil), nil)
			w.at(35*s + 1)
			expectError(w, "any later", a.Check(nil), leader.ErrWorkStuck)
			w.at(72 * s)
			expectError(w, "once work has returned", a.Check(nil), nil)
		})
	}
}

func TestCheckPassesOtherwise(t *testing.T) {
	inWorld(t, func(w *world) {
		replicas := map[string]*replica{
			"leader":   w.named("a", stopsIn(time.Minute)),
			"standby":  w.named("b", obedient),
			"idle":     w.replica(leader.Config{}),
			"disabled": w.replica(leader.Config{Disabled: true}).start(obedient),
		}
		checkUntil := func(end time.Duration) {
			for ; time.Since(w.began) < end; time.Sleep(s) {
				for name, r := range replicas {
					expectError(w, name, r.Check(nil), nil)
				}
			}
		}
		checkUntil(time.Minute)
		replicas["leader"].cancel() // It renews while its work stops.
		checkUntil(3 * time.Minute)
		replicas["standby"].is(leader.Leading, 1)
		replicas["standby"].set(refused)
		checkUntil(5 * time.Minute)
	})
}
