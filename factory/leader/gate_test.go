package leader_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/factory/leader"
)

const notLeading = "the write was not sent, because this replica is not leading"

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func accepts(*world, *http.Request) (*http.Response, error) {
	return reply(http.StatusOK, &corev1.ConfigMap{}), nil
}

// writer is a typed client behind a replica's gate. It takes no notice of terms.
type writer struct {
	*link
	client typedv1.ConfigMapInterface
}

func (r *replica) writer(server fault) writer {
	l := &link{world: r.world, fault: server}
	config := l.config()
	config.Wrap(r.WriteGate())
	return writer{l, typedv1.NewForConfigOrDie(config).ConfigMaps("default")}
}

func (w writer) write() error {
	_, err := w.client.Create(context.Background(), &corev1.ConfigMap{}, metav1.CreateOptions{})
	return err
}

func (w writer) isRefused(when string) error {
	w.world.Helper()
	sent, began := w.requests, time.Now()
	err := w.write()
	if err == nil || !strings.Contains(err.Error(), notLeading) || w.requests > sent || time.Since(began) > 0 {
		w.world.Errorf("%s: got %v, after %d requests and %v", when, err, w.requests-sent, time.Since(began))
	}
	return err
}

func TestWritesPassOnlyDuringATerm(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.replica(leader.Config{}), w.replica(leader.Config{})
		writer := a.writer(accepts)
		_ = writer.isRefused("before Run")
		a.start(stopsIn(s))
		expectError(w, "leading", writer.write(), nil)
		_ = b.start(obedient).writer(accepts).isRefused("on standby")
		b.cancel()

		a.set(refused)
		w.at(12*s - ms)
		expectError(w, "while renewals fail", writer.write(), nil)
		w.at(12 * s)
		expectError(w, "the refusal", writer.isRefused("stopping"), leader.ErrLeaseLost)
		w.at(14 * s)
		_ = writer.isRefused("between terms")

		a.set(nil)
		w.at(20 * s)
		expectError(w, "in the next term", writer.write(), nil)
		a.cancel()
		expectError(w, "the refusal", writer.isRefused("shutting down"), context.Canceled)
		expectError(w, "Run", a.result(), nil)
		_ = writer.isRefused("after Run")
	})
}

func TestWithElectionDisabledTheTermIsTheCallOfWork(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{Disabled: true})
		writer := a.writer(accepts)
		_ = writer.isRefused("before Run")
		expectError(w, "in work", a.Run(w.Context(), func(context.Context) error { return writer.write() }), nil)
		_ = writer.isRefused("after Run")
	})
}

func TestAWriteInFlightEndsWithItsTerm(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{})
		writer := a.writer(silent)
		a.start(obedient).set(refused)
		err := writer.write()
		expect(w, "it ended after", time.Since(w.began), 12*s)
		expectError(w, "the write", err, leader.ErrLeaseLost)
		expect(w, "requests", writer.requests, 1)
	})
}

func TestAWriteInFlightEndsWhenWorkReturns(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.replica(leader.Config{}).start(func(context.Context) error {
			time.Sleep(s)
			return nil
		})
		expectError(w, "the write", a.writer(silent).write(), context.Canceled)
		expect(w, "it ended after", time.Since(w.began), s)
	})
}

func TestARetryMeetsTheGateAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		a.set(refused)
		writer := a.writer(func(*world, *http.Request) (*http.Response, error) {
			response := reply(http.StatusTooManyRequests, &metav1.Status{})
			response.Header.Set("Retry-After", "20")
			return response, nil
		})
		if err := writer.write(); err == nil || !strings.Contains(err.Error(), notLeading) || writer.requests != 1 {
			w.Errorf("got %v after %d requests", err, writer.requests)
		}
	})
}

func TestAReplyOutlivesRoundTripAndTheTerm(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.named("a", obedient)
		var sent context.Context
		response, err := a.WriteGate()(roundTripper(func(request *http.Request) (*http.Response, error) {
			sent = request.Context()
			return accepts(w, request)
		})).RoundTrip(httptest.NewRequest(http.MethodPut, "/", nil))
		if err != nil {
			w.Fatal(err)
		}
		a.cancel()
		synctest.Wait()
		expectError(w, "the request's context, with the body open", sent.Err(), nil)
		expectError(w, "Close", response.Body.Close(), nil)
		expectError(w, "the request's context, with the body closed", sent.Err(), context.Canceled)
	})
}

// stream is a request's body, or an upgraded connection.
type stream struct {
	io.ReadWriter
	closed bool
}

func (s *stream) Close() error {
	s.closed = true
	return nil
}

func TestAnUpgradedConnectionStaysWritable(t *testing.T) {
	inWorld(t, func(w *world) {
		connection := &stream{}
		response, err := w.named("a", obedient).WriteGate()(roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: connection}, nil
		})).RoundTrip(httptest.NewRequest(http.MethodPost, "/", nil))
		if err != nil || response.Body != connection {
			w.Errorf("got %+v and %v", response, err)
		}
	})
}

func TestWhatNeedsATerm(t *testing.T) {
	const pod = "/api/v1/namespaces/default/pods/web"
	passed := errors.New("passed")
	gated := elector().WriteGate()(roundTripper(func(*http.Request) (*http.Response, error) { return nil, passed }))
	for _, tc := range []struct {
		method, url, header string
		passes              bool
	}{
		{"GET", pod, "", true},
		{"HEAD", pod, "", true},
		{"GET", pod + "/log?follow=true", "", true},
		{"GET", "/api/v1/pods?watch=true", "", true},
		{"GET", "/api/v1/pods?watch=true", "Upgrade", true},
		{"POST", "/apis/authentication.k8s.io/v1/tokenreviews", "", true},
		{"POST", "/prefix/apis/authorization.k8s.io/v1/namespaces/default/localsubjectaccessreviews", "", true},

		{"POST", "/apis/example.com/v1/tokenreviews", "", false},
		{"POST", "/api/v1/namespaces/default/events", "", false},
		{"PUT", "/apis/coordination.k8s.io/v1/namespaces/default/leases/lock", "", false},
		{"PATCH", pod + "?dryRun=All", "", false},
		{"DELETE", pod + "?watch=true", "", false},
		{"POST", pod + "/exec", "X-Stream-Protocol-Version", false},
		{"GET", pod + "/exec", "Sec-WebSocket-Protocol", false},
		{"GET", pod + "/attach", "X-Stream-Protocol-Version", false},
		{"GET", pod + "/portforward", "Upgrade", false},
	} {
		body := &stream{}
		request := httptest.NewRequest(tc.method, tc.url, body)
		if tc.header != "" {
			request.Header.Set(tc.header, "some")
		}
		if _, err := gated.RoundTrip(request); errors.Is(err, passed) != tc.passes || body.closed == tc.passes {
			t.Errorf("%+v: got %v, and the body is closed: %v", tc, err, body.closed)
		}
	}
}

func TestNoGateHoldsUpAnElection(t *testing.T) {
	inWorld(t, func(w *world) {
		var shared *rest.Config
		a := w.replica(leader.Config{}, func(config *rest.Config) { shared = config })
		shared.Wrap(a.WriteGate())
		a.start(obedient).is(leader.Leading, 1)
		a.cancel()
		expectError(w, "Run", a.result(), nil)
		expect(w, "the holder", w.holder(), "")

		// This one's client is built from a config that already has a closed gate.
		b := w.replica(leader.Config{}, func(config *rest.Config) { *config = *shared }).start(obedient)
		w.at(time.Minute)
		b.is(leader.Leading, 1)
		b.cancel()
		expectError(w, "Run", b.result(), nil)
		expect(w, "the holder", w.holder(), "")
	})
}

func TestClientGoCanLookThroughTheGate(t *testing.T) {
	next := &link{}
	if wrapper, ok := elector().WriteGate()(next).(utilnet.RoundTripperWrapper); !ok || wrapper.WrappedRoundTripper() != next {
		t.Error("the gate hides its transport")
	}
}
