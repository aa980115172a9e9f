package retry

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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
	server, fake := Abilities{StreamsLists: true, Resumes: true}, Abilities{}
	clientset := Abilities{StreamsLists: true, Resumes: true, SkipsLimiter: true}
	failed := func(s Step, err error) Outcome { return Outcome{Step: s, Err: err} }
	broke := func(s Step, err error) Outcome { return Outcome{Step: s, Err: err, Opened: true} }
	worked := func(err error) Outcome { return Outcome{Step: Watch, Err: err, Opened: true, Advanced: true} }
	type turn struct {
		outcome Outcome
		want    string
	}
	for name, tc := range map[string]struct {
		can   Abilities
		turns []turn
	}{
		"a watch that worked is resumed at once": {server, []turn{
			{worked(io.EOF), "watch"},
			{worked(ErrConnectionLost), "watch"},
			{Outcome{Step: Watch, Err: io.EOF, Opened: true, Lasted: 5 * time.Minute}, "watch"},
			{Outcome{Step: Watch, Err: ErrOverdue, Opened: true, Lasted: 10 * time.Minute}, "watch"},
		}},
		"watches that end at once back off, and then relist": {server, []turn{
			{broke(Watch, io.EOF), "watch in 1.2s"},
			{broke(Watch, io.EOF), "watch in 2.4s"},
			{broke(Watch, io.EOF), "streamed list in 4.8s"},
			{broke(Watch, io.EOF), "streamed list in 9.6s"},
			{worked(errInternal), "watch in 1.2s"},
		}},
		"a 410 relists promptly, but not in a loop": {server, []turn{
			{broke(Watch, errExpired), "streamed list in 125ms"},
			{broke(Watch, errExpired), "streamed list in 2.4s"},
			{broke(StreamedList, errExpired), "streamed list, latest"},
			{broke(StreamedList, errExpired), "list, latest"},
			{failed(PagedList, errExpired), "streamed list in 1.2s, latest, reported"},
		}},
		"a server that is behind is asked for its latest": {server, []turn{
			{broke(Watch, errTooLarge), "streamed list in 125ms, latest"},
			{worked(io.EOF), "watch"},
			{failed(PagedList, errTooLarge), "list, latest"},
		}},
		"a refused connection is one request a try, and never a relist": {server, []turn{
			{failed(StreamedList, errRefused), "streamed list in 250ms"},
			{failed(Watch, errRefused), "watch in 250ms"},
			{failed(Watch, errRefused), "watch in 250ms"},
			{Outcome{Step: Watch, Err: errRefused, Lasted: 15 * time.Second}, "watch in 1.477s"},
			{Outcome{Step: Watch, Err: errRefused, Lasted: time.Hour}, "watch in 30s"},
		}},
		"other network errors reach the handler through a list": {server, []turn{
			{failed(StreamedList, errNoHost), "list in 250ms"},
			{failed(PagedList, errNoHost), "list in 250ms, reported"},
			{failed(PagedList, errHungUp), "list in 250ms"},
		}},
		"a busy server is not asked for lists": {server, []turn{
			{failed(Watch, apierrors.NewTooManyRequests("", 7)), "watch in 7s"},
			{failed(Watch, errUnavailable), "watch in 2.4s, reported"},
			{failed(Watch, errUnavailable), "watch in 4.8s, reported"},
			{failed(Watch, errUnavailable), "watch in 9.6s, reported"},
			{failed(StreamedList, apierrors.NewTooManyRequests("", 1)), "streamed list in 19.2s"},
		}},
		"a 403 backs off as in client-go": {server, []turn{
			{failed(StreamedList, errForbidden), "list"},
			{failed(PagedList, errForbidden), "streamed list in 1.2s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 2.4s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 4.8s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 9.6s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 19.2s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 38.4s, reported"},
			{failed(PagedList, errForbidden), "streamed list in 45s, reported"},
		}},
		"a stall is remembered, once the server has accepted the stream": {server, []turn{
			{failed(StreamedList, ErrListStalled), "list"},
			{worked(errExpired), "streamed list in 125ms"},
			{broke(StreamedList, ErrListStalled), "list"},
			{worked(errExpired), "list in 2.4s"},
		}},
		"an event between each list and its 410 is no reason to relist faster": {server, []turn{
			{worked(errExpired), "streamed list in 125ms"},
			{worked(errExpired), "streamed list in 2.4s"},
			{worked(errExpired), "streamed list in 4.8s"},
			{Outcome{Step: Watch, Err: errExpired, Opened: true, Lasted: 3 * time.Minute}, "streamed list in 125ms"},
		}},
		"a watch that cannot be resumed is followed by a list": {server, []turn{
			{Outcome{Step: Watch, Err: io.EOF, Opened: true, Lasted: 5 * time.Minute, NoResumePoint: true}, "streamed list in 125ms"},
			{Outcome{Step: Watch, Err: errUnavailable, NoResumePoint: true}, "streamed list in 2.4s, reported"},
			{broke(Watch, ErrNotResumed), "streamed list in 4.8s"},
		}},
		"a resource with no watch is polled": {server, []turn{{failed(Watch, errNoWatch), "streamed list in 1.2s, reported"}}},
		"errors between outages are reported no more often than by client-go": {server, []turn{
			{failed(Watch, errProxy), "watch in 250ms, reported"},
			{failed(Watch, errUnavailable), "watch in 1.2s"},
			{failed(Watch, errProxy), "watch in 250ms"},
			{failed(Watch, errUnavailable), "watch in 2.4s, reported"},
		}},
		"a proxy's 502 is an outage, reported no more often than by client-go": {server, []turn{
			{failed(Watch, errProxy), "watch in 250ms, reported"},
			{failed(Watch, errProxy), "watch in 250ms"},
			{Outcome{Step: Watch, Err: errProxy, Lasted: time.Second}, "watch in 250ms"},
			{failed(Watch, errProxy), "watch in 250ms, reported"},
		}},
		"in an outage, lists wait until the server answers": {clientset, []turn{
			{failed(StreamedList, errProxy), "ask in 250ms"},
			{failed(Ask, errProxy), "ask in 250ms, reported"},
			{failed(Ask, nil), "streamed list"},
		}},
		"a list that was tried just before an outage ended says nothing about streamed lists": {clientset, []turn{
			{failed(StreamedList, errProxy), "ask in 250ms"},
			{Outcome{Step: Ask, Err: errProxy, Lasted: time.Second}, "ask in 250ms, reported"},
			{Outcome{Step: Ask, Err: errProxy, Lasted: 5 * time.Second}, "ask in 609ms, reported"},
			{failed(Ask, errProxy), "streamed list in 667ms"},
			{failed(StreamedList, errProxy), "ask in 729ms"},
			{failed(Ask, nil), "streamed list"},
		}},
		"a list that fails while the server answers backs off": {clientset, []turn{
			{failed(StreamedList, errProxy), "ask in 250ms"},
			{failed(Ask, nil), "list"},
			{failed(PagedList, errProxy), "ask in 1.2s, reported"},
			{failed(Ask, nil), "list"},
			{failed(PagedList, errProxy), "ask in 2.4s, reported"},
		}},
		"a bad object needs a list": {server, []turn{{worked(ErrBadObject), "streamed list in 1.2s"}}},
		"so does a waiter":          {server, []turn{{failed(Watch, ErrRelistWanted), "streamed list"}}},
		"a fake relists after any failure": {fake, []turn{
			{worked(io.EOF), "watch"},
			{broke(Watch, io.EOF), "list in 1.2s"},
			{failed(Watch, errors.New("from a reactor")), "list in 2.4s, reported"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := FirstPlan(tc.can, false)
			var got, want []string
			for _, turn := range tc.turns {
				p = p.After(turn.outcome, 0.5)
				got, want = append(got, describe(p)), append(want, turn.want)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func describe(p Plan) string {
	text := p.Step.String()
	if p.Delay > 0 {
		text += fmt.Sprint(" in ", p.Delay.Round(time.Millisecond))
	}
	if p.Latest {
		text += ", latest"
	}
	if p.Report {
		text += ", reported"
	}
	return text
}

func TestFirstPlan(t *testing.T) {
	for _, tc := range []struct {
		can            Abilities
		hasResumePoint bool
		want           Step
	}{
		{Abilities{StreamsLists: true, Resumes: true}, false, StreamedList},
		{Abilities{StreamsLists: true, Resumes: true}, true, Watch},
		{Abilities{Resumes: true}, false, PagedList},
		{Abilities{}, true, PagedList},
	} {
		if got := FirstPlan(tc.can, tc.hasResumePoint).Step; got != tc.want {
			t.Errorf("%+v, resume point %v: got %v, want %v", tc.can, tc.hasResumePoint, got, tc.want)
		}
	}
}

func TestAListThatKeepsBeingCutIsReportedInTheEnd(t *testing.T) {
	p := FirstPlan(Abilities{Resumes: true}, false)
	for try := range silentRetries + 1 {
		if p = p.After(Outcome{Step: PagedList, Err: errHungUp}, 0); p.Report != (try == silentRetries) {
			t.Errorf("try %d: reported=%v", try, p.Report)
		}
	}
}
