package proxy_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	event = `{"type":"ADDED"}` + "\n"
	// moment is how long a test waits to see that nothing comes.
	moment = 100 * time.Millisecond
)

var must = servertest.Must

// rig is a client, a proxy, and a server that echoes the token or streams events.
type rig struct {
	*testing.T
	*proxy.Proxy
	protocol proxy.Protocol
	client   *http.Client
	events   chan string
}

func onEachProtocol(t *testing.T, test func(*rig)) {
	for _, protocol := range []proxy.Protocol{proxy.HTTP1, proxy.HTTP2} {
		t.Run(string(protocol), func(t *testing.T) {
			r := &rig{T: t, protocol: protocol, events: make(chan string, 1)}
			backend := httptest.NewTLSServer(r)
			defer backend.Close()
			var err error
			r.Proxy, err = proxy.Start(server.Access{
				Host: backend.URL, Token: "admin", CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw}),
			}, protocol)
			must(t, err)
			defer func() { must(t, r.Stop()) }()
			access := r.Access
			access.Token = "user"
			r.client, err = rest.HTTPClientFor(access.Config())
			must(t, err)
			r.client.Timeout = time.Minute
			test(r)
		})
	}
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !request.URL.Query().Has("watch") {
		_, _ = io.WriteString(w, request.Header.Get("Authorization"))
		return
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case text := <-r.events:
			_, _ = io.WriteString(w, text)
		case <-request.Context().Done():
			return
		}
	}
}

func (r *rig) open(ctx context.Context, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.Host+path, nil)
	must(r, err)
	return r.client.Do(request)
}

func (r *rig) get(path string) (*http.Response, string) {
	r.Helper()
	response, err := r.open(r.Context(), path)
	must(r, err)
	text, err := io.ReadAll(response.Body)
	must(r, errors.Join(err, response.Body.Close()))
	return response, string(text)
}

func (r *rig) watch() io.Reader {
	r.Helper()
	response, err := r.open(r.Context(), "/pods?watch=true")
	must(r, err)
	r.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

// read delivers the next n bytes, or fewer and the error.
func read(from io.Reader, n int) <-chan string {
	result := make(chan string, 1)
	go func() {
		data := make([]byte, n)
		n, err := io.ReadFull(from, data)
		if err != nil {
			data = append(data[:n], " and an error"...)
		}
		result <- string(data)
	}()
	return result
}

func (r *rig) quiet(c <-chan string) {
	r.Helper()
	select {
	case text := <-c:
		r.Fatalf("%q got through", text)
	case <-time.After(moment):
	}
}

func expect[T any](r *rig, what string, got, want T) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestForwardsAndRecords(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		response, text := r.get("/pods?limit=1")
		expect(r, "the protocol", response.Proto, string(r.protocol))
		expect(r, "the token", text, "Bearer user")
		r.events <- event
		expect(r, "the event", <-read(r.watch(), len(event)), event)

		var got []string
		for _, request := range r.Requests(proxy.PathContains("pods")) {
			got = append(got, fmt.Sprint(request.Query.Encode(), " ", request.Status, proxy.Reads(request)))
		}
		expect(r, "the record", got, []string{"limit=1 200 true", "watch=true 200 false"})
		expect(r, "bytes", r.Bytes(proxy.All), int64(len(text)+len(event)))
	})
}

func TestRefuseAndReset(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		for name, on := range map[string]func() func(){"refuse": r.Refuse, "reset": r.Reset} {
			stream := r.watch()
			before, off := r.Connections(), on()
			expect(r, "the stream", <-read(stream, 1), " and an error")
			_, err := r.open(r.Context(), "/")
			if err == nil || errors.Is(err, syscall.ECONNREFUSED) != (name == "refuse") {
				r.Errorf("%s: got %v", name, err)
			}
			expect(r, name+" accepts", r.Connections() > before, name == "reset")
			off()
		}
		r.get("/")
	})
}

func TestBlackHole(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		next := read(r.watch(), len(event))
		off := r.BlackHole()
		r.events <- event
		ctx, cancel := context.WithTimeout(r.Context(), moment)
		defer cancel()
		if _, err := r.open(ctx, "/"); !errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("got %v", err)
		}
		r.quiet(next)
		expect(r, "requests", len(r.Requests(proxy.All)), 1)
		off()
		expect(r, "the event", <-next, event)
	})
}

func TestStrand(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		next := read(r.watch(), len(event))
		r.Strand()
		r.Heal()
		r.events <- event
		config := r.Config()
		config.NextProtos = []string{"http/1.1"} // So that it gets a connection of its own.
		var err error
		r.client, err = rest.HTTPClientFor(config)
		must(r, err)
		r.get("/")
		r.quiet(next)
		r.Disconnect()
		expect(r, "the stream", <-next, " and an error")
	})
}

func TestSlow(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		r.Slow(proxy.Reads, moment)
		r.Slow(proxy.Watches, time.Hour)
		began := time.Now()
		r.get("/")
		expect(r, "delayed", time.Since(began) >= moment, true)
	})
}

func TestReply(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		r.Reply(proxy.All, proxy.BadGateway())
		off := r.Reply(proxy.All, proxy.TooManyRequests(7))
		response, _ := r.get("/")
		expect(r, "Retry-After", response.Header.Get("Retry-After"), "7")
		off()
		r.get("/")
		r.Heal()
		r.get("/")
		var got []int
		for _, request := range r.Requests(proxy.All) {
			got = append(got, request.Status)
		}
		expect(r, "statuses", got, []int{429, 502, 200})
	})
}

func TestCut(t *testing.T) {
	for after, want := range map[int]string{0: `{"type":"ADDED"`, 3: `{"t`} {
		onEachProtocol(t, func(r *rig) {
			stream := r.watch()
			r.Cut(proxy.Watches, int64(after))
			r.events <- event
			expect(r, "the stream", <-read(stream, len(event)), want+" and an error")
		})
	}
}

func TestStall(t *testing.T) {
	onEachProtocol(t, func(r *rig) {
		off := r.Stall(proxy.Watches, 3)
		r.events <- event
		stream := r.watch()
		expect(r, "the start", <-read(stream, 3), event[:3])
		next := read(stream, len(event)-3)
		r.get("/")
		r.quiet(next)
		off()
		expect(r, "the rest", <-next, event[3:])
	})
}
