package retry

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	errNotFound     = apierrors.NewNotFound(schema.GroupResource{}, "")
	errUnauthorized = apierrors.NewUnauthorized("expired")
	errTooMany      = apierrors.NewTooManyRequests("", 0)
)

func TestCondition(t *testing.T) {
	now := time.Now()
	type happening func(*Health, Policy)
	fails := func(o Outcome) happening {
		return func(h *Health, p Policy) { h.Failed(o, &Error{Verb: o.Verb(), Err: o.Err}, p, now) }
	}
	var (
		listFails  = func(err error) happening { return fails(Outcome{Step: PagedList, Err: err}) }
		watchFails = func(err error) happening { return fails(Outcome{Step: Watch, Err: err}) }
		onlyLists  = func(err error) happening { return fails(Outcome{Step: Watch, Err: err, AfterList: true}) }
		lists      = func(h *Health, p Policy) { h.Listed(p, now) }
		opens      = func(h *Health, _ Policy) { h.WatchOpened(false, now) }
		brings     = func(h *Health, _ Policy) { h.WatchOpened(true, now) }
		ends       = func(h *Health, _ Policy) { h.WatchClosed(false, now) }
		flaps      = func(h *Health, _ Policy) { h.WatchClosed(true, now) }
		lasts      = func(*Health, Policy) { now = now.Add(shortWatch) }

		waiting  = func(s State) Condition { return Condition{State: s} }
		answered = func(s State) Condition { return Condition{State: s, Answered: true} }
		excused  = func(s State) Condition { return Condition{State: s, Answered: true, Excused: true} }

		optional, optionalNamespace = Policy{Optional: true}, Policy{OptionalNamespace: true}
	)
	type turn struct {
		happens happening
		want    Condition
	}
	for name, tc := range map[string]struct {
		policy Policy
		turns  []turn
	}{
		"a healthy stream": {turns: []turn{
			{lasts, waiting(Syncing)}, {lists, answered(Listed)}, {opens, answered(Watching)}, {ends, answered(Listed)},
		}},
		"a list ends the failures of lists": {turns: []turn{
			{listFails(errInternal), waiting(Failing)}, {listFails(errUnauthorized), waiting(Refused)},
			{listFails(ErrClusterScoped), waiting(ClusterScoped)}, {lists, answered(Listed)},
		}},
		"a required resource": {turns: []turn{{listFails(errNotFound), waiting(NotInstalled)}, {listFails(errForbidden), waiting(Forbidden)}}},
		"an optional resource": {optional, []turn{
			{listFails(errNotFound), excused(NotInstalled)}, {listFails(errForbidden), waiting(Forbidden)},
			{listFails(errNotFound), excused(NotInstalled)}, {listFails(errRefused), waiting(Failing)},
		}},
		"only a list can say that a resource is gone": {optional, []turn{
			{lists, answered(Listed)}, {watchFails(errNotFound), answered(Failing)}, {listFails(errNotFound), excused(NotInstalled)},
		}},
		"an optional namespace": {optionalNamespace, []turn{
			{listFails(errForbidden), excused(Forbidden)}, {listFails(errNotFound), waiting(NotInstalled)},
			{lists, answered(Listed)}, {watchFails(errForbidden), excused(Forbidden)}, {lists, answered(Listed)},
			{onlyLists(errForbidden), excused(WatchForbidden)}, {lists, excused(WatchForbidden)},
		}},
		"lists work and watches do not": {turns: []turn{
			{lists, answered(Listed)}, {onlyLists(errInternal), answered(Polling)}, {watchFails(errUnauthorized), answered(WatchRefused)},
			{lists, answered(WatchRefused)}, {onlyLists(errNoWatch), answered(Unwatchable)}, {watchFails(errRefused), answered(Failing)},
		}},
		"a watch after one that came to nothing must last, or bring something": {turns: []turn{
			{lists, answered(Listed)}, {opens, answered(Watching)}, {flaps, answered(Listed)}, {watchFails(io.EOF), answered(Failing)},
			{opens, answered(Failing)}, {lasts, answered(Watching)},
			{flaps, answered(Listed)}, {opens, answered(Listed)}, {brings, answered(Watching)},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var h Health
			var got, want []Condition
			for _, turn := range tc.turns {
				turn.happens(&h, tc.policy)
				got, want = append(got, h.Condition(tc.policy, now)), append(want, turn.want)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTheTimeDownBeginsWhenAnExcuseEnds(t *testing.T) {
	for _, excuse := range []error{errNotFound, errForbidden} {
		var h Health
		policy, began := Policy{Optional: true, OptionalNamespace: true}, time.Now()
		for n, err := range []error{excuse, excuse, errRefused, errRefused} {
			h.Failed(Outcome{Step: Ask, Err: err}, &Error{Err: err}, policy, began.Add(time.Duration(n)*time.Minute))
		}
		if got := h.Down.Sub(began); got != 2*time.Minute {
			t.Errorf("after %v, it is down from %v", excuse, got)
		}
	}
}

func TestWhatAnOutcomeMeans(t *testing.T) {
	refused := func(err error) Outcome { return Outcome{Step: Watch, Err: err} }
	broke := func(err error) Outcome { return Outcome{Step: Watch, Err: err, Opened: true} }
	worked := func(err error) Outcome { return Outcome{Step: Watch, Err: err, Opened: true, Advanced: true} }
	dropped := fmt.Errorf("%w: %w", ErrConnectionLost, io.ErrUnexpectedEOF)
	for _, tc := range []struct {
		outcome Outcome
		// want is the meaning of the outcome, and then that of the same one again.
		want string
	}{
		{worked(io.EOF), "|"},
		{worked(ErrRelistWanted), "|"},
		{worked(dropped), "status check|status check"},
		{worked(ErrSilent), "status check|status check"},
		{worked(errInternal), "status log check verify|status log check verify"},
		{worked(errTooMany), "status log check|status log check"},
		{broke(io.EOF), "status log check verify|status log check verify"},
		{broke(dropped), "status log check verify|status check verify"},
		{broke(errExpired), "check verify|status log check verify"},
		{broke(errors.New("unreadable")), "status log check verify|status log check verify"},
		{refused(errRefused), "status log check|status check"},
		{refused(errHungUp), "status log check|status check"},
		{refused(errNoHost), "status log check verify|status check verify"},
		{refused(errProxy), "status log check verify|status check verify"},
		{refused(errUnavailable), "status log check verify|status log check verify"},
		{Outcome{Step: StreamedList, Err: errForbidden}, "|"},
		{Outcome{Step: StreamedList, Err: ErrListStalled}, "status log|status log"},
		{Outcome{Step: PagedList, Err: errNotFound}, "status log|status"},
	} {
		o, p := tc.outcome, FirstPlan(Abilities{StreamsLists: true, Resumes: true}, true)
		var got []string
		for range 2 {
			p = p.After(o, 0.5)
			var words []string
			for n, means := range []bool{p.Failed, p.News, o.FailedWatch(), o.ClientGoRelists()} {
				if means {
					words = append(words, []string{"status", "log", "check", "verify"}[n])
				}
			}
			got = append(got, strings.Join(words, " "))
		}
		if got := strings.Join(got, "|"); got != tc.want {
			t.Errorf("%+v: got %q, want %q", o, got, tc.want)
		}
	}
}
