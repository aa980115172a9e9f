package leader_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/leader"
)

const (
	s  = time.Second
	ms = time.Millisecond
)

var errWork = errors.New("the work's own error")

func TestALostTermIsCancelledAndWonAgain(t *testing.T) {
	for name, f := range map[string]fault{"refused": refused, "silent": silent, "slow": slowReplies(11 * s)} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				causes, logged := make(chan error, 2), make(chan string, 10)
				logger := funcr.New(func(_, line string) {
					if strings.Contains(line, errWork.Error()) {
						logged <- line
					}
				}, funcr.Options{})
				a := w.replica(leader.Config{Identity: "a"}).startIn(klog.NewContext(w.Context(), logger), func(term context.Context) error {
					<-term.Done()
					causes <- context.Cause(term)
					time.Sleep(2 * s)
					return errWork
				})
				w.at(1 * s)
				a.set(f)
				w.at(12*s - ms)
				a.is(leader.Leading, 1)
				w.at(12 * s)
				a.is(leader.Stopping, 1)
				expectError(w, "the term's cause", <-causes, leader.ErrLeaseLost)
				w.at(100 * s)
				a.is(leader.Unreachable, 1)
				expect(w, "log lines with the result", len(logged), 1)
				a.set(nil)
				w.at(115 * s)
				a.is(leader.Leading, 2)
				expect(w, "the error once leading", a.Status().LastError, "")
			})
		})
	}
}

func TestShortFaultsCostNoTerm(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		a.set(silent)
		w.at(3 * s) // The renewal at 2s hangs, and times out at 7s.
		a.set(nil)
		w.at(30 * s)
		a.set(slowReplies(4 * s))
		w.at(100 * s)
		a.is(leader.Leading, 1)
	})
}

func TestTheDeadlineRunsFromTheRequestNotTheReply(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		a.set(slowReplies(4 * s))
		w.at(3 * s) // The last renewal was applied at 2s, and is answered at 6s.
		a.set(silent)
		w.at(14*s - ms)
		a.is(leader.Leading, 1)
		w.at(14 * s)
		a.is(leader.Unreachable, 1)
	})
}

// client-go sends a failed renewal's record again, with its old time. A rival could
// take that for the same renewal, which would leave work less time to stop.
func TestARepeatedRenewalLeavesWorkItsTimeToStop(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", stopsIn(2*s))
		a.set(silent)
		w.at(3 * s) // The renewal at 2s hangs, and is repeated at 7s.
		a.set(nil)
		w.at(8 * s)
		expect(w, "the renewal's time", w.lease.Spec.RenewTime.Sub(w.began), 7*s)
		a.set(refused)
		w.at(30 * s)
		select {
		case <-a.done:
			w.Fatalf("Run returned: %v", a.err)
		default:
		}
		a.is(leader.Unreachable, 1)
	})
}

func TestTheNextTermWaitsForWork(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", stopsIn(2*s))
		a.set(refused)
		w.at(12 * s)
		a.set(nil)
		w.at(14*s - ms)
		a.is(leader.Stopping, 1)
		w.at(14 * s)
		a.is(leader.Leading, 2)
	})
}

func TestStuckWork(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", stopsIn(time.Minute))
		a.set(refused)
		w.at(12 * s)
		a.set(nil) // A release would now get through.
		expectError(w, "Run", a.result(), leader.ErrWorkStuck)
		expect(w, "the time of the error", time.Since(w.began), 14400*ms)
		if err := a.Run(w.Context(), obedient); err == nil {
			w.Error("Run started again beside the stuck work")
		}
		a.is(leader.Stopping, 1)
		w.at(2 * time.Minute)
		expect(w, "the holder", w.holder(), "a")
		a.is(leader.Idle, 1)
	})
}

func TestARequestThatIgnoresItsContextDelaysNoDeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", stopsIn(time.Minute))
		a.set(func(w *world, request *http.Request) (*http.Response, error) {
			time.Sleep(time.Minute)
			return refused(w, request)
		})
		expectError(w, "Run", a.result(), leader.ErrWorkStuck)
		expect(w, "the time of the error", time.Since(w.began), 14400*ms)
		w.at(2 * time.Minute)
	})
}

func TestAWinThatArrivesTooLateStartsNoTerm(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{Identity: "a"})
		a.set(only(http.MethodPost, func(w *world, request *http.Request) (*http.Response, error) {
			defer time.Sleep(30 * s)
			return w.serve(request), nil
		}))
		a.start(obedient)
		b := w.named("b", obedient)
		w.at(40 * s)
		a.is(leader.Standby, 0)
		b.is(leader.Leading, 1)
	})
}

func TestWorkThatReturnsEndsRun(t *testing.T) {
	for _, want := range []error{nil, errWork} {
		inWorld(t, func(w *world) {
			a := w.replica(leader.Config{Identity: "a"})
			for terms := 1; terms <= 2; terms++ {
				var term context.Context
				expectError(w, "Run", a.Run(w.Context(), func(ctx context.Context) error { term = ctx; return want }), want)
				expectError(w, "the term", term.Err(), context.Canceled)
				expect(w, "the holder", w.holder(), "")
				a.is(leader.Idle, terms)
			}
		})
	}
}

func TestWorkThatEndsItsGoroutine(t *testing.T) {
	inWorld(t, func(w *world) {
		if w.named("a", func(context.Context) error { runtime.Goexit(); return nil }).result() == nil {
			w.Error("Run returned nil")
		}
	})
}

func TestRenewalOutlastsTheContext(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", func(term context.Context) error { return errors.Join(stopsIn(time.Minute)(term), errWork) })
		b := w.named("b", obedient)
		a.cancel()
		w.at(time.Minute - ms)
		b.is(leader.Standby, 0)
		expectError(w, "Run", a.result(), errWork)
		w.at(time.Minute + 5*s) // Sooner than it would expire.
		b.is(leader.Leading, 1)
	})
}

func TestALossWhileShuttingDown(t *testing.T) {
	for delay, want := range map[time.Duration]error{13 * s: errWork, 15 * s: leader.ErrWorkStuck} {
		inWorld(t, func(w *world) {
			a := w.named("a", func(term context.Context) error { return errors.Join(stopsIn(delay)(term), errWork) })
			a.set(refused)
			a.cancel()
			expectError(w, "Run", a.result(), want)
			w.at(time.Minute)
		})
	}
}

func TestAStandbyLeavesAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.named("a", obedient)
		b := w.named("b", obedient)
		expect(w, "the status", b.Status().String(), "Standby: a holds the lease")
		if err := b.Run(w.Context(), obedient); err == nil {
			w.Error("two calls of Run at once")
		}
		b.set(silent)
		w.at(5 * s)
		b.cancel()
		expectError(w, "Run", b.result(), nil)
		expect(w, "the time", time.Since(w.began), 5*s)
		expect(w, "the holder", w.holder(), "a")
	})
}

func TestAWinThatWasNeverHeardOfIsReleased(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{Identity: "a"})
		a.set(only(http.MethodPost, slowReplies(time.Minute)))
		a.start(obedient)
		expect(w, "the holder", w.holder(), "a")
		a.cancel()
		expectError(w, "Run", a.result(), nil)
		expect(w, "the holder", w.holder(), "")
	})
}

func TestATakenLeaseEndsTheTermAtOnce(t *testing.T) {
	for _, holder := range []string{"b", ""} {
		inWorld(t, func(w *world) {
			a := w.named("a", stopsIn(s))
			w.setHolder(holder)
			w.at(2 * s)
			a.is(leader.Stopping, 1)
			expect(w, "the holder", w.holder(), holder)
		})
	}
}

func TestReleaseSparesARival(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		inWorld(t, func(w *world) {
			a := w.named("a", obedient)
			a.set(only(method, func(w *world, request *http.Request) (*http.Response, error) {
				w.setHolder("b")
				return w.serve(request), nil
			}))
			a.cancel()
			expectError(w, "Run", a.result(), nil)
			expect(w, "the holder", w.holder(), "b")
		})
	}
}

func TestReleaseOutlastsALateRenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		a.set(only(http.MethodPut, func(w *world, request *http.Request) (*http.Response, error) {
			a.set(nil)
			w.setHolder("a")
			return w.serve(request), nil
		}))
		a.cancel()
		expectError(w, "Run", a.result(), nil)
		expect(w, "the holder", w.holder(), "")
	})
}

func TestADeletedLeaseIsLeftToItsHolder(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.named("a", obedient), w.named("b", obedient)
		a.set(refused)
		w.deleteLease()
		w.at(12*s - ms)
		a.is(leader.Leading, 1)
		b.is(leader.Campaigning, 0)
		w.at(25 * s)
		b.is(leader.Leading, 1)
	})
}

func TestAStandbySaysThatItWaitsOutADeletedLease(t *testing.T) {
	for _, comesBack := range []bool{false, true} {
		inWorld(t, func(w *world) {
			a, b := w.named("a", obedient), w.named("b", obedient)
			a.set(refused)
			w.deleteLease()
			w.at(2 * s)
			for b.Status().Holder != "" {
				w.at(time.Since(w.began) + s) // Less than a retry, so LastContact is when it found out.
			}
			until := b.Status().LastContact.Add(15 * s)
			w.at(until.Sub(w.began) - 10*s)
			got := b.Status()
			expect(w, "the status", got.String(), "Campaigning: waiting until "+until.Format(time.RFC3339)+": the Lease was deleted while a held it, and that replica may still be working")
			expect(w, "the end of the wait", got.WaitUntil, until)
			if comesBack {
				a.set(nil)
				w.at(until.Sub(w.began) - ms)
				b.is(leader.Standby, 0)
			} else {
				w.at(until.Sub(w.began) - ms)
				expect(w, "the end of the wait, later", b.Status().WaitUntil, until)
				w.at(until.Sub(w.began))
			}
			got = b.Status()
			expect(w, "the end of a wait that is over", got.WaitUntil, time.Time{})
			expect(w, "the reason for a wait that is over", got.WaitReason, "")
		})
	}
}

// client-go's lock would next fail with "resource name may not be empty".
func TestAFailedRequestDoesNotSpoilTheNextWrite(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		inWorld(t, func(w *world) {
			a := w.named("a", obedient)
			saved := w.lease
			w.deleteLease()
			a.set(only(method, refused))
			w.at(3 * s)
			w.mu.Lock()
			w.lease = saved
			w.mu.Unlock()
			a.set(only(http.MethodGet, refused))
			w.at(time.Minute)
			a.is(leader.Leading, 1)
		})
	}
}

func TestALeaseThatCanBeReadButNotWritten(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		b := w.replica(leader.Config{Identity: "b"})
		b.set(only(http.MethodPut, func(*world, *http.Request) (*http.Response, error) {
			time.Sleep(s) // After a read that went well.
			return refusal(apierrors.NewForbidden(leases, "lock", errWork)), nil
		}))
		b.start(obedient)
		a.set(refused)
		for at := 30 * s; at < 40*s; at += 500 * ms {
			w.at(at)
			b.is(leader.Unreachable, 0)
		}
		if got := b.Status().String(); !strings.Contains(got, "forbidden") {
			w.Errorf("the status is %q", got)
		}
		a.set(nil)
		w.at(time.Minute)
		b.is(leader.Standby, 0)
	})
}

func TestTheCallersLimiterAndTimeoutAreNotUsed(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{Identity: "a"}, func(config *rest.Config) {
			config.RateLimiter, config.Timeout = flowcontrol.NewFakeNeverRateLimiter(), ms
		})
		a.set(slowReplies(s))
		a.start(obedient)
		w.at(time.Minute)
		a.is(leader.Leading, 1)
	})
}

func TestDisabled(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{Disabled: true}).start(func(term context.Context) error { <-term.Done(); return errWork })
		w.at(time.Hour)
		a.is(leader.Leading, 1)
		a.cancel()
		expectError(w, "Run", a.result(), errWork)
		synctest.Wait()
		a.is(leader.Idle, 1)
		expect(w, "requests", a.requests, 0)
	})
}
