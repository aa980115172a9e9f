package leader_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	*leader.PodNamespaceFile = "testdata/absent" // The tests may be running in a pod.
	goleak.VerifyTestMain(m)
}

var leases = coordinationv1.Resource("leases")

// world is a server that holds one Lease, on a fake clock.
type world struct {
	*testing.T
	began time.Time

	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, began: time.Now()}) })
}

// at sleeps until a time since the test began, and lets everything settle.
func (w *world) at(offset time.Duration) {
	time.Sleep(time.Until(w.began.Add(offset)))
	synctest.Wait()
}

// logging returns a context, and the lines with the given text that are logged to it.
func (w *world) logging(text string) (context.Context, <-chan string) {
	logged := make(chan string, 10)
	return klog.NewContext(w.Context(), funcr.New(func(_, line string) {
		if strings.Contains(line, text) {
			logged <- line
		}
	}, funcr.Options{})), logged
}

func (w *world) holder() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lease == nil {
		return "no Lease"
	}
	return *w.lease.Spec.HolderIdentity
}

// setHolder edits the Lease, as an administrator might.
func (w *world) setHolder(holder string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version++
	w.lease.Spec.HolderIdentity, w.lease.ResourceVersion = &holder, strconv.Itoa(w.version)
}

func (w *world) deleteLease() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lease = nil
}

func (w *world) serve(request *http.Request) *http.Response {
	var sent coordinationv1.Lease
	if request.Method != http.MethodGet {
		if err := json.NewDecoder(request.Body).Decode(&sent); err != nil {
			return refusal(apierrors.NewBadRequest(err.Error()))
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case request.Method == http.MethodGet && w.lease == nil:
		return refusal(apierrors.NewNotFound(leases, "lock"))
	case request.Method == http.MethodPost && w.lease != nil:
		return refusal(apierrors.NewAlreadyExists(leases, "lock"))
	case request.Method == http.MethodPut && (w.lease == nil || w.lease.ResourceVersion != sent.ResourceVersion):
		return refusal(apierrors.NewConflict(leases, "lock", errors.New("it has changed")))
	case request.Method != http.MethodGet:
		w.version++
		w.lease, sent.ResourceVersion = &sent, strconv.Itoa(w.version)
	}
	return reply(http.StatusOK, w.lease)
}

func refusal(err *apierrors.StatusError) *http.Response {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return reply(int(status.Code), &status)
}

func reply[T any](code int, body *T) *http.Response {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	recorder.WriteHeader(code)
	if err := json.NewEncoder(recorder).Encode(body); err != nil {
		panic(err)
	}
	return recorder.Result()
}

// fault stands between one client and the server.
type fault func(*world, *http.Request) (*http.Response, error)

func refused(*world, *http.Request) (*http.Response, error) {
	return nil, errors.New("connection refused")
}

func silent(_ *world, request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

// slowReplies applies each request at once.
func slowReplies(delay time.Duration) fault {
	return func(w *world, request *http.Request) (*http.Response, error) {
		response := w.serve(request)
		select {
		case <-time.After(delay):
			return response, nil
		case <-request.Context().Done():
			return nil, request.Context().Err()
		}
	}
}

func only(method string, f fault) fault {
	return func(w *world, request *http.Request) (*http.Response, error) {
		if request.Method == method {
			return f(w, request)
		}
		return w.serve(request), nil
	}
}

// link is one client's way to the server.
type link struct {
	world *world

	mu       sync.Mutex
	fault    fault
	requests int
}

func (l *link) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault = f
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	l.mu.Lock()
	f := l.fault
	l.requests++
	l.mu.Unlock()
	if request.Body != nil {
		defer func(body io.Closer) { _ = body.Close() }(request.Body)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	if f != nil {
		return f(l.world, request)
	}
	return l.world.serve(request), nil
}

func (l *link) config() *rest.Config {
	return &rest.Config{Host: "http://in-memory.invalid", Transport: l, QPS: -1}
}

// replica is an elector and its link.
type replica struct {
	*leader.Elector
	*link
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (w *world) replica(config leader.Config, edits ...func(*rest.Config)) *replica {
	r := &replica{link: &link{world: w}}
	config.Namespace, config.Name = "default", "lock"
	restConfig := r.config()
	for _, edit := range edits {
		edit(restConfig)
	}
	var err error
	if r.Elector, err = leader.New(restConfig, config); err != nil {
		w.Fatal(err)
	}
	return r
}

func (r *replica) start(work func(context.Context) error) *replica {
	return r.startIn(r.world.Context(), work)
}

func (r *replica) startIn(ctx context.Context, work func(context.Context) error) *replica {
	ctx, r.cancel = context.WithCancel(ctx)
	done := make(chan struct{})
	r.done = done
	go func() {
		defer close(done)
		r.err = r.Run(ctx, work)
	}()
	r.world.Cleanup(func() { <-done })
	synctest.Wait()
	return r
}

// named starts a replica with the default timings: 15, 10 and 2 seconds.
func (w *world) named(identity string, work func(context.Context) error) *replica {
	return w.replica(leader.Config{Identity: identity}).start(work)
}

func (r *replica) result() error {
	<-r.done
	return r.err
}

func (r *replica) is(state leader.State, terms int) {
	r.world.Helper()
	if got := r.Status(); got.State != state || got.Terms != terms {
		r.world.Fatalf("at %v, %s is %q after %d terms, want %s after %d", time.Since(r.world.began), got.Identity, got, got.Terms, state, terms)
	}
}

// stopsIn is work that takes a while to obey.
func stopsIn(delay time.Duration) func(context.Context) error {
	return func(term context.Context) error {
		<-term.Done()
		time.Sleep(delay)
		return nil
	}
}

var obedient = stopsIn(0)

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
