package listwatch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errRefused     = &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
	errNoHost      = &url.Error{Op: "Get", Err: &net.DNSError{Err: "no such host"}}
	errHungUp      = &url.Error{Op: "Get", Err: io.EOF}
	errForbidden   = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
	errExpired     = apierrors.NewResourceExpired("too old")
	errTooLarge    = apierrors.NewTimeoutError("Too large resource version: 9, current: 5", 1)
	errInternal    = apierrors.NewInternalError(errors.New("oops"))
	errNoWatch     = apierrors.NewMethodNotSupported(schema.GroupResource{}, "watch")
	errProxy       = apierrors.NewGenericServerResponse(502, "get", schema.GroupResource{}, "", "", 0, true)
	errUnavailable = apierrors.NewServiceUnavailable("starting")
)

func TestPlan(t *testing.T) {
	server, fake := abilities{streamsLists: true, resumes: true}, abilities{}
	clientset := abilities{streamsLists: true, resumes: true, skipsLimiter: true}
	failed := func(s step, err error) outcome { return outcome{step: s, err: err} }
	broke := func(s step, err error) outcome { return outcome{step: s, err: err, opened: true} }
	worked := func(err error) outcome { return outcome{step: watching, err: err, opened: true, advanced: true} }
	type turn struct {
		outcome outcome
		want    string
	}
	for name, tc := range map[string]struct {
		can   abilities
		turns []turn
	}{
		"a watch that worked is resumed at once": {server, []turn{
			{worked(io.EOF), "watch"},
			{worked(errConnectionLost), "watch"},
			{outcome{step: watching, err: io.EOF, opened: true, lasted: 5 * time.Minute}, "watch"},
			{outcome{step: watching, err: errOverdue, opened: true, lasted: 10 * time.Minute}, "watch"},
		}},
		"watches that end at once back off, and then relist": {server, []turn{
			{broke(watching, io.EOF), "watch in 1.2s"},
			{broke(watching, io.EOF), "watch in 2.4s"},
			{broke(watching, io.EOF), "streamed list in 4.8s"},
			{broke(watching, io.EOF), "streamed list in 9.6s"},
			{worked(errInternal), "watch in 1.2s"},
		}},
		"a 410 relists promptly, but not in a loop": {server, []turn{
			{broke(watching, errExpired), "streamed list in 125ms"},
			{broke(watching, errExpired), "streamed list in 2.4s"},
			{broke(streamedList, errExpired), "streamed list, latest"},
			{broke(streamedList, errExpired), "list, latest"},
			{failed(pagedList, errExpired), "streamed list in 1.2s, latest, reported"},
		}},
		"a server that is behind is asked for its latest": {server, []turn{
			{broke(watching, errTooLarge), "streamed list in 125ms, latest"},
			{worked(io.EOF), "watch"},
			{failed(pagedList, errTooLarge), "list, latest"},
		}},
		"a refused connection is one request a try, and never a relist": {server, []turn{
			{failed(streamedList, errRefused), "streamed list in 250ms"},
			{failed(watching, errRefused), "watch in 250ms"},
			{failed(watching, errRefused), "watch in 250ms"},
			{outcome{step: watching, err: errRefused, lasted: 15 * time.Second}, "watch in 1.477s"},
			{outcome{step: watching, err: errRefused, lasted: time.Hour}, "watch in 30s"},
		}},
		"other network errors reach the handler through a list": {server, []turn{
			{failed(streamedList, errNoHost), "list in 250ms"},
			{failed(pagedList, errNoHost), "list in 250ms, reported"},
			{failed(pagedList, errHungUp), "list in 250ms"},
		}},
		"a busy server is not asked for lists": {server, []turn{
			{failed(watching, apierrors.NewTooManyRequests("", 7)), "watch in 7s"},
			{failed(watching, errUnavailable), "watch in 2.4s, reported"},
			{failed(watching, errUnavailable), "watch in 4.8s, reported"},
			{failed(watching, errUnavailable), "watch in 9.6s, reported"},
			{failed(streamedList, apierrors.NewTooManyRequests("", 1)), "streamed list in 19.2s"},
		}},
		"a 403 backs off as in client-go": {server, []turn{
			{failed(streamedList, errForbidden), "list"},
			{failed(pagedList, errForbidden), "streamed list in 1.2s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 2.4s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 4.8s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 9.6s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 19.2s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 38.4s, reported"},
			{failed(pagedList, errForbidden), "streamed list in 45s, reported"},
		}},
		"a stall is remembered, once the server has accepted the stream": {server, []turn{
			{failed(streamedList, errListStalled), "list"},
			{worked(errExpired), "streamed list in 125ms"},
			{broke(streamedList, errListStalled), "list"},
			{worked(errExpired), "list in 2.4s"},
		}},
		"an event between each list and its 410 is no reason to relist faster": {server, []turn{
			{worked(errExpired), "streamed list in 125ms"},
			{worked(errExpired), "streamed list in 2.4s"},
			{worked(errExpired), "streamed list in 4.8s"},
			{outcome{step: watching, err: errExpired, opened: true, lasted: 3 * time.Minute}, "streamed list in 125ms"},
		}},
		"a watch that cannot be resumed is followed by a list": {server, []turn{
			{outcome{step: watching, err: io.EOF, opened: true, lasted: 5 * time.Minute, noResumePoint: true}, "streamed list in 125ms"},
			{outcome{step: watching, err: errUnavailable, noResumePoint: true}, "streamed list in 2.4s, reported"},
			{broke(watching, errNotResumed), "streamed list in 4.8s"},
		}},
		"a resource with no watch is polled": {server, []turn{{failed(watching, errNoWatch), "streamed list in 1.2s, reported"}}},
		"errors between outages are reported no more often than by client-go": {server, []turn{
			{failed(watching, errProxy), "watch in 250ms, reported"},
			{failed(watching, errUnavailable), "watch in 1.2s"},
			{failed(watching, errProxy), "watch in 250ms"},
			{failed(watching, errUnavailable), "watch in 2.4s, reported"},
		}},
		"a proxy's 502 is an outage, reported no more often than by client-go": {server, []turn{
			{failed(watching, errProxy), "watch in 250ms, reported"},
			{failed(watching, errProxy), "watch in 250ms"},
			{outcome{step: watching, err: errProxy, lasted: time.Second}, "watch in 250ms"},
			{failed(watching, errProxy), "watch in 250ms, reported"},
		}},
		"in an outage, lists wait until the server answers": {clientset, []turn{
			{failed(streamedList, errProxy), "ask in 250ms"},
			{failed(asking, errProxy), "ask in 250ms, reported"},
			{failed(asking, nil), "streamed list"},
		}},
		"a list that was tried just before an outage ended says nothing about streamed lists": {clientset, []turn{
			{failed(streamedList, errProxy), "ask in 250ms"},
			{outcome{step: asking, err: errProxy, lasted: time.Second}, "ask in 250ms, reported"},
			{outcome{step: asking, err: errProxy, lasted: 5 * time.Second}, "ask in 609ms, reported"},
			{failed(asking, errProxy), "streamed list in 667ms"},
			{failed(streamedList, errProxy), "ask in 729ms"},
			{failed(asking, nil), "streamed list"},
		}},
		"a list that fails while the server answers backs off": {clientset, []turn{
			{failed(streamedList, errProxy), "ask in 250ms"},
			{failed(asking, nil), "list"},
			{failed(pagedList, errProxy), "ask in 1.2s, reported"},
			{failed(asking, nil), "list"},
			{failed(pagedList, errProxy), "ask in 2.4s, reported"},
		}},
		"a bad object needs a list": {server, []turn{{worked(errBadObject), "streamed list in 1.2s"}}},
		"so does a waiter":          {server, []turn{{failed(watching, errRelistWanted), "streamed list"}}},
		"a fake relists after any failure": {fake, []turn{
			{worked(io.EOF), "watch"},
			{broke(watching, io.EOF), "list in 1.2s"},
			{failed(watching, errors.New("from a reactor")), "list in 2.4s, reported"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := firstPlan(tc.can, false)
			var got, want []string
			for _, turn := range tc.turns {
				p = p.after(turn.outcome, 0.5)
				got, want = append(got, describe(p)), append(want, turn.want)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func describe(p plan) string {
	text := p.step.String()
	if p.delay > 0 {
		text += fmt.Sprint(" in ", p.delay.Round(time.Millisecond))
	}
	if p.latest {
		text += ", latest"
	}
	if p.report {
		text += ", reported"
	}
	return text
}

func TestFirstPlan(t *testing.T) {
	for _, tc := range []struct {
		can            abilities
		hasResumePoint bool
		want           step
	}{
		{abilities{streamsLists: true, resumes: true}, false, streamedList},
		{abilities{streamsLists: true, resumes: true}, true, watching},
		{abilities{resumes: true}, false, pagedList},
		{abilities{}, true, pagedList},
	} {
		if got := firstPlan(tc.can, tc.hasResumePoint).step; got != tc.want {
			t.Errorf("%+v, resume point %v: got %v, want %v", tc.can, tc.hasResumePoint, got, tc.want)
		}
	}
}

func TestAListThatKeepsBeingCutIsReportedInTheEnd(t *testing.T) {
	p := firstPlan(abilities{resumes: true}, false)
	for try := range silentRetries + 1 {
		if p = p.after(outcome{step: pagedList, err: errHungUp}, 0); p.report != (try == silentRetries) {
			t.Errorf("try %d: reported=%v", try, p.report)
		}
	}
}
