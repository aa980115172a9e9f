package leader_test

import (
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func drain(c <-chan string) (all []string) {
	for len(c) > 0 {
		all = append(all, <-c)
	}
	return all
}

func TestEachNewLeaderIsAnnouncedOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		leaders := make(chan string, 100)
		a := w.replica(leader.Config{Identity: "a", OnNewLeader: func(identity string) { leaders <- identity }}).start(obedient)
		expect(w, "at first", drain(leaders), []string{"a"})

		a.set(refused)
		w.at(30 * s)
		a.set(nil)
		w.at(40 * s)
		a.is(leader.Leading, 2)
		expect(w, "after an outage with no rival", drain(leaders), nil)

		b := w.named("b", obedient)
		a.set(refused)
		w.at(70 * s)
		a.set(nil)
		w.at(90 * s)
		b.cancel()
		w.at(100 * s)
		expect(w, "after a rival's term, and its release", drain(leaders), []string{"b", "a"})

		a.cancel()
		expectError(w, "Run", a.result(), nil)
		a.start(obedient)
		expect(w, "in another Run", drain(leaders), []string{"a"})
	})
}

func TestASlowOnNewLeaderHoldsUpNothingAndKeepsTheOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		leaders, proceed := make(chan string, 100), make(chan struct{})
		a := w.replica(leader.Config{Identity: "a", OnNewLeader: func(identity string) {
			leaders <- identity
			<-proceed
		}}).start(obedient)
		for n, holder := range []string{"b", "c", "d"} {
			w.setHolder(holder)
			w.at(time.Duration(n+1) * 5 * s)
		}
		w.at(2 * time.Minute)
		a.is(leader.Leading, 2)
		a.cancel()
		expectError(w, "Run", a.result(), nil)
		expect(w, "while the first call lasts", drain(leaders), []string{"a"})
		close(proceed)
		w.at(3 * time.Minute)
		expect(w, "after it", drain(leaders), []string{"b", "c", "d", "a"})
	})
}
