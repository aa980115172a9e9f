//go:build unix

package faults

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// contents is the annotation that writes change. Its values start with secret.
const (
	contents = "example.com/contents"
	secret   = "private-contents-"
)

// gist is as much of an object as the tests compare.
type gist struct {
	UID               types.UID
	Version, Contents string
}

func gistOf(obj metav1.Object) gist {
	return gist{obj.GetUID(), obj.GetResourceVersion(), obj.GetAnnotations()[contents]}
}

// ledger is a handler that rebuilds the collection from its calls, and notes those
// that cannot be right.
type ledger struct {
	mu      sync.Mutex
	objects map[string]gist
	// live has the objects that exist, and that nobody is about to delete.
	live   map[types.UID]bool
	wrongs []string
}

func (l *ledger) OnAdd(obj any, _ bool) { l.follow(nil, obj.(metav1.Object)) }

func (l *ledger) OnUpdate(old, obj any) { l.follow(old.(metav1.Object), obj.(metav1.Object)) }

func (l *ledger) follow(old, obj metav1.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var before gist
	if old != nil {
		before = gistOf(old)
	}
	if last := l.objects[obj.GetName()]; last != before || last == gistOf(obj) {
		l.wrongs = append(l.wrongs, fmt.Sprintf("%s went from %v to %v, and was last seen as %v", obj.GetName(), before, gistOf(obj), last))
	}
	l.objects[obj.GetName()] = gistOf(obj)
}

func (l *ledger) OnDelete(deleted any) {
	if tombstone, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
		deleted = tombstone.Obj
	}
	obj := deleted.(metav1.Object)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.live[obj.GetUID()] {
		l.wrongs = append(l.wrongs, obj.GetName()+" was reported deleted while it lived")
	}
	if l.objects[obj.GetName()].UID != obj.GetUID() {
		l.wrongs = append(l.wrongs, obj.GetName()+" was reported deleted, and not added")
	}
	delete(l.objects, obj.GetName())
}

func (l *ledger) editLive(edit func(live map[types.UID]bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit(l.live)
}

func (l *ledger) read() (objects map[string]gist, wrongs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.objects), slices.Clone(l.wrongs)
}

// transcript is what a program's operator could read.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	last string
}

func (t *transcript) add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if line != t.last {
		t.last = line
		t.text.WriteString(line + "\n")
	}
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// logger stops short of the levels at which client-go prints bodies.
func (t *transcript) logger() logr.Logger {
	return funcr.New(func(_, line string) { t.add(line) }, funcr.Options{Verbosity: 5, LogTimestamp: true})
}

// exchange is a request, up to the start of its reply.
type exchange struct {
	sent, ended time.Time
	verb        string
	// code is 0 if there was no reply.
	code int
	// rest is how long the client owes the server before its next request.
	rest time.Duration
}

func (e exchange) String() string {
	return fmt.Sprintf("%s %s: %d after %v\n", e.sent.Format("15:04:05.000"), e.verb, e.code, e.ended.Sub(e.sent).Round(time.Millisecond))
}

// tap sees a client's requests, also those that reach no proxy.
type tap struct {
	// results and latencies count what reached client-go's metrics.
	results, latencies atomic.Int64

	mu        sync.Mutex
	exchanges []exchange
}

// through is a transport that a tap listens to.
type through struct {
	*tap
	next http.RoundTripper
}

func (t through) RoundTrip(request *http.Request) (*http.Response, error) {
	e := exchange{sent: time.Now(), verb: verbOf(request)}
	response, err := t.next.RoundTrip(request)
	e.ended = time.Now()
	if err == nil {
		e.code = response.StatusCode
		// A 504 says that one version is not there yet, so another may be asked for.
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil && e.code != http.StatusGatewayTimeout {
			e.rest = time.Duration(seconds) * time.Second
		}
	} else if request.Context().Err() == nil {
		e.rest = leastOutageDelay
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchanges = append(t.exchanges, e)
	return response, err
}

func verbOf(request *http.Request) string {
	switch query := request.URL.Query(); {
	case query.Has("sendInitialEvents"):
		return "stream"
	case query.Has("watch"):
		return "watch"
	case strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadataList"):
		return "check"
	default:
		return "list"
	}
}

func (t *tap) since(start time.Time) []exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.exchanges), func(e exchange) bool { return e.sent.Before(start) })
}

func (t *tap) count(verbs ...string) int {
	return len(slices.DeleteFunc(t.since(time.Time{}), func(e exchange) bool { return !slices.Contains(verbs, e.verb) }))
}

// tapKey finds, in a request's context, the tap that its metrics belong to.
type tapKey struct{}

type resultMetric struct{}

func (resultMetric) Increment(ctx context.Context, _, _, _ string) {
	if t, ok := ctx.Value(tapKey{}).(*tap); ok {
		t.results.Add(1)
	}
}

type latencyMetric struct{}

func (latencyMetric) Observe(ctx context.Context, _ string, _ url.URL, _ time.Duration) {
	if t, ok := ctx.Value(tapKey{}).(*tap); ok {
		t.latencies.Add(1)
	}
}
