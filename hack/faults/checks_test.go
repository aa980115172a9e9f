//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
)

const (
	leastOutageDelay = 250 * time.Millisecond
	// recoveryRequests are those that wait for no delay: the try after a sound watch,
	// a check, a watch that gets 410, and a list in both ways at two versions, with
	// its watch.
	recoveryRequests = 8
	// requestsPerRound is a streamed list, a paged one and a watch.
	requestsPerRound = 3
)

func (r *rig) eventually(check func() error) {
	r.Helper()
	if err := await(r.Context(), max(patience, r.patience), check); err != nil {
		r.Fatalf("%s: %v", r.namespace, err)
	}
}

// status also records all that it says, for checkDiscretion.
func (r *rig) status() factory.InformerStatus {
	status := r.factory.InformerStatus()
	marshalled, err := json.Marshal(status)
	must(r.T, err)
	r.said.add(status.String() + string(marshalled))
	return status.Informers[0]
}

func (r *rig) readyz() int {
	reply := httptest.NewRecorder()
	factory.Readiness(r.factory).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	return reply.Code
}

// shows returns nil if the status and /readyz give a state, and an error that matches says.
func (r *rig) shows(state factory.State, ready bool, says string) error {
	status := r.status()
	if status.State != state || !regexp.MustCompile(says).MatchString(status.LastError) || (r.readyz() == http.StatusOK) != ready {
		return fmt.Errorf("want %s, ready=%t and an error like %q; got\n%v", state, ready, says, r.factory.InformerStatus())
	}
	return nil
}

// syncWaitSays returns nil if a sync wait fails with an error that matches says.
func (r *rig) syncWaitSays(says string) error {
	ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
	defer cancel()
	err := r.factory.WaitForCacheSyncWithContext(ctx).AsError()
	if err == nil {
		r.Fatalf("%s synced, and should have said %q", r.namespace, says)
	}
	r.said.add(err.Error())
	if !errors.Is(err, context.DeadlineExceeded) || !regexp.MustCompile(says).MatchString(err.Error()) {
		return fmt.Errorf("want the sync wait to say %q; got: %w", says, err)
	}
	return nil
}

// holds returns nil if the store and the handler have exactly these objects.
func (r *rig) holds(want map[string]gist) error {
	handled, wrongs := r.ledger.read()
	if len(wrongs) > 0 {
		r.Fatalf("%s: %s", r.namespace, strings.Join(wrongs, "\n"))
	}
	if stored := r.inStore(); !maps.Equal(want, stored) || !maps.Equal(want, handled) {
		return fmt.Errorf("the store (-want +got):\n%s\nthe handler:\n%s", cmp.Diff(want, stored), cmp.Diff(want, handled))
	}
	return nil
}

// awaitHealth makes no request through the factory, so it waits for the informer
// to catch up by itself.
func (r *rig) awaitHealth() {
	r.Helper()
	want := r.onServer()
	r.eventually(func() error { return errors.Join(r.holds(want), r.shows(factory.Watching, true, "^$")) })
}

// awaitServed waits until a restarted server can take writes to the rig's kind.
func (r *rig) awaitServed() {
	r.Helper()
	r.eventually(func() error {
		_, err := r.objects.List(r.Context(), metav1.ListOptions{})
		return err
	})
}

// checkPace fails if there were more requests since start than the shortest delays
// allow. A slow machine only lengthens delays, so it cannot fail this.
func (r *rig) checkPace(start time.Time, f fault) {
	r.Helper()
	exchanges, span := r.tap.since(start), time.Since(start)
	allowed := recoveryRequests
	first, longest := r.backoff()
	if f.meets&silence != 0 {
		for outage := time.Duration(0); outage < span; outage += min(max(outage/16, leastOutageDelay), longest) {
			allowed++
		}
	}
	if f.meets&errorReplies != 0 {
		for spent, delay := time.Duration(0), first; spent < span; spent, delay = spent+delay, min(2*delay, longest) {
			allowed += requestsPerRound
		}
	}
	if r.watchTimeout > 0 {
		allowed += 2 * int(span/r.watchTimeout) // a check and a watch
	}
	if len(exchanges) > allowed {
		r.Errorf("%s: %d requests in %v, want at most %d:\n%v", f.name, len(exchanges), span, allowed, exchanges)
	}
	for _, pair := range tooSoon(r.tap.since(time.Time{})) {
		if !pair[0].sent.Before(start) {
			r.Errorf("%s: want a rest of %v between these:\n%v", f.name, pair[0].rest, pair)
		}
	}
}

// checkDiscretion looks for the token and for objects' contents in every status,
// error and log line.
func (r *rig) checkDiscretion(token string) {
	for line := range strings.Lines(r.said.String() + globalLog.String()) {
		if strings.Contains(line, token) || strings.Contains(line, secret) {
			r.Errorf("this gives away the token or an object: %s", line)
			return
		}
	}
}

// checkMetrics wants of client-go's request metrics what its own informers give
// them: the result of every request, and the latency of all but watches.
func (r *rig) checkMetrics() {
	lists := r.tap.count("list", "check")
	if got, want := int(r.tap.results.Load()), lists+r.tap.count("stream", "watch"); got != want {
		r.Errorf("the metrics have %d results of %d requests", got, want)
	}
	// The end of the test may cancel a list before it is sent.
	if got := int(r.tap.latencies.Load()); got != lists && got != lists+1 {
		r.Errorf("the metrics have %d latencies of %d lists", got, lists)
	}
}
