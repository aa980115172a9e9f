package source

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// member zips data as kube-apiserver zips a burst of events.
func member(t *testing.T, data []byte) []byte {
	t.Helper()
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Flush(), w.Close()))
	return zipped.Bytes()
}

// serveTLS returns a configuration with the wrappers that most programs have.
func serveTLS(t *testing.T, http2 bool, handler http.HandlerFunc) *rest.Config {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, BearerToken: "secret", UserAgent: "agent"}
}

// bodyReader is a wrapper of the program's, which reads each reply.
type bodyReader struct {
	next http.RoundTripper
	read *[]byte
}

func (b bodyReader) WrappedRoundTripper() http.RoundTripper { return b.next }

func (b bodyReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := response.Body
	*b.read, err = io.ReadAll(body)
	response.Body = io.NopCloser(bytes.NewReader(*b.read))
	return response, errors.Join(err, body.Close())
}

func TestWhoUnzips(t *testing.T) {
	const text = "some text"
	var read []byte
	for name, c := range map[string]struct {
		change          func(*testing.T, *rest.Config)
		zipped, weUnzip bool
	}{
		"by default":         {func(*testing.T, *rest.Config) {}, true, true},
		"impersonating":      {func(_ *testing.T, c *rest.Config) { c.Impersonate.UserName = "someone" }, true, true},
		"DisableCompression": {func(_ *testing.T, c *rest.Config) { c.DisableCompression = true }, false, false},
		"stock decoders":     {func(t *testing.T, _ *rest.Config) { t.Setenv("SAFEINFORMER_STOCK_DECODERS", "true") }, true, false},
		"a wrapper": {func(_ *testing.T, c *rest.Config) {
			c.Wrap(func(next http.RoundTripper) http.RoundTripper { return bodyReader{next, &read} })
		}, true, false},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				asked := make(chan []string, 1)
				config := serveTLS(t, http2, func(w http.ResponseWriter, r *http.Request) {
					body := []byte(text)
					if asked <- r.Header.Values("Accept-Encoding"); r.Header.Get("Accept-Encoding") == "gzip" {
						w.Header().Set("Content-Encoding", "gzip")
						body = member(t, body)
					}
					_, _ = w.Write(body)
				})
				c.change(t, config)
				transport, err := rest.TransportFor(config)
				must(t, err)
				defer utilnet.CloseIdleConnectionsFor(transport)
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host, nil)
				must(t, err)
				response, err := roundTripUnzipping(transport, request)
				must(t, err)
				body, err := io.ReadAll(response.Body)
				must(t, errors.Join(err, response.Body.Close()))

				if got := <-asked; slices.Equal(got, []string{"gzip"}) != c.zipped || len(request.Header) > 0 {
					t.Errorf("the server was asked for %q, and the caller's request has %v", got, request.Header)
				}
				if _, ours := response.Body.(*gzipBody); ours != c.weUnzip || string(body) != text || response.Header.Get("Content-Encoding") != "" {
					t.Errorf("a %T gave %q, with %v", response.Body, body, response.Header)
				}
			})
		}
	}
	if string(read) != text {
		t.Errorf("the program's wrapper read %q", read)
	}
}

func TestZippedListsWatchesAndErrors(t *testing.T) {
	list, event := encodeSample(t, runtime.ContentTypeProtobuf)
	proceed := make(chan struct{})
	_, source := configMaps(t, serveTLS(t, true, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		switch query := r.URL.Query(); {
		case query.Has("continue"):
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			w.WriteHeader(http.StatusGone)
			_, _ = w.Write(member(t, []byte(`{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`)))
		case query.Has("watch"):
			// The headers, and then each event, must arrive while the server has no more to say.
			for range 3 {
				w.(http.Flusher).Flush()
				select {
				case <-proceed:
					_, _ = w.Write(member(t, event))
				case <-r.Context().Done():
				}
			}
		default:
			_, _ = w.Write(member(t, list))
		}
	}))
	defer utilnet.CloseIdleConnectionsFor(source.(*restSource).client.REST.Client.Transport)

	decoded := 0
	decode := func(p Payload) error {
		object, err := p.Decode()
		if err == nil && object.(metav1.Object).GetName() == sample.Name {
			decoded++
		}
		return err
	}
	_, err := source.List(t.Context(), metav1.ListOptions{}, decode)
	must(t, err)
	if _, err := source.List(t.Context(), metav1.ListOptions{Continue: "old"}, decode); !apierrors.IsResourceExpired(err) {
		t.Errorf("an expired list gave %v", err)
	}
	events, err := source.Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	defer events.Close()
	for range 3 {
		proceed <- struct{}{}
		_, payload, err := events.Next()
		must(t, err)
		must(t, decode(payload))
	}
	if _, _, err := events.Next(); err != io.EOF || decoded != 4 { //nolint:errorlint // Only io.EOF itself is a clean end.
		t.Errorf("after %d objects the watch ended with %v", decoded, err)
	}
}

func TestBrokenGzipReadsAsWithNetHTTP(t *testing.T) {
	whole := slices.Concat(member(t, []byte(strings.Repeat("first, ", 50))), member(t, nil), member(t, []byte("and last")))
	for at := range len(whole) + 1 {
		flipped := append(slices.Clone(whole), 0)
		flipped[at] ^= 0x10
		for _, zipped := range [][]byte{whole[:at], flipped[:max(at+1, len(whole))]} {
			var want []byte
			stock, wantErr := gzip.NewReader(bytes.NewReader(zipped))
			if wantErr == nil {
				want, wantErr = io.ReadAll(stock)
			} else if len(zipped) == 0 {
				wantErr = nil
			}
			for _, body := range []io.Reader{bytes.NewReader(zipped), iotest.OneByteReader(bytes.NewReader(zipped)), iotest.DataErrReader(bytes.NewReader(zipped))} {
				got, err := io.ReadAll(&gzipBody{ReadCloser: io.NopCloser(body)})
				if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
					t.Fatalf("%x: got %q and %v, want %q and %v", zipped, got, err, want, wantErr)
				}
			}
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func TestAnIdleWatchHasNoUnzipper(t *testing.T) {
	body, idle := &gzipBody{}, errors.New("idle")
	body.ReadCloser = io.NopCloser(io.MultiReader(bytes.NewReader(member(t, []byte("an event"))), readerFunc(func([]byte) (int, error) {
		if body.unzipper != nil {
			t.Error("it waits with an unzipper")
		}
		return 0, idle
	})))
	if got, err := io.ReadAll(body); string(got) != "an event" || !errors.Is(err, idle) {
		t.Errorf("got %q and %v", got, err)
	}
}

// A proxy zips a watch as one member, which it flushes after each event.
func TestNoFlushedEventWaitsInTheUnzipper(t *testing.T) {
	for _, level := range []int{gzip.NoCompression, gzip.HuffmanOnly, gzip.BestSpeed, gzip.BestCompression} {
		var zipped bytes.Buffer
		w, err := gzip.NewWriterLevel(&zipped, level)
		must(t, err)
		body := &gzipBody{ReadCloser: io.NopCloser(readerFunc(func(into []byte) (int, error) {
			if zipped.Len() == 0 {
				return 0, errors.New("it would wait for the next event")
			}
			return zipped.Read(into)
		}))}
		for _, repeats := range []int{1, 2, 100, 4096, 1, 30_000, 3} {
			event := strings.Repeat("an event", repeats)
			_, err := io.WriteString(w, event)
			must(t, errors.Join(err, w.Flush()))
			got := make([]byte, len(event))
			if _, err := io.ReadFull(body, got); err != nil || body.err != nil || string(got) != event {
				t.Fatalf("at level %d, an event of %d bytes gave %v", level, len(event), errors.Join(err, body.err))
			}
		}
	}
}
