package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/scheme"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func coreRegistry(t *testing.T) *scheme.Registry {
	t.Helper()
	registry, err := scheme.New(corev1.AddToScheme)
	must(t, err)
	return registry
}

// configMaps returns what client-gen would build, and a source made from it.
func configMaps(t *testing.T, config *rest.Config) (TypedClient[*corev1.ConfigMapList], Source) {
	t.Helper()
	registry := coreRegistry(t)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, registry.Codecs()
	restClient, err := rest.RESTClientFor(config)
	must(t, err)
	client := gentype.NewClientWithList("configmaps", restClient, registry.ParameterCodec(), "ns",
		func() *corev1.ConfigMap { return &corev1.ConfigMap{} },
		func() *corev1.ConfigMapList { return &corev1.ConfigMapList{} },
		gentype.PrefersProtobuf[*corev1.ConfigMap]())
	source, err := FromTypedClient(client, TypedClientOptions{Registry: coreRegistry(t)})
	must(t, err)
	if _, direct := source.(*restSource); !direct {
		t.Fatalf("got a %T", source)
	}
	return client, source
}

var sample = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "7"}, Data: map[string]string{"k": "v"}}

// encodeSample returns a list of sample, and a watch that adds it.
func encodeSample(t *testing.T, mediaType string) (list, events []byte) {
	t.Helper()
	codecs := coreRegistry(t).Codecs()
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	encoder := codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion)
	list, err := runtime.Encode(encoder, &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "8"}, Items: []corev1.ConfigMap{sample}})
	must(t, err)
	var stream bytes.Buffer
	frames := streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(&stream), format.StreamSerializer.Serializer)
	must(t, restwatch.NewEncoder(frames, encoder).Encode(&watch.Event{Type: watch.Added, Object: sample.DeepCopy()}))
	return list, stream.Bytes()
}

// serve answers in mediaType, whatever the request accepts.
func serve(t *testing.T, mediaType string) string {
	t.Helper()
	list, events := encodeSample(t, mediaType)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, contentType := list, mediaType
		if r.URL.Query().Has("watch") {
			body, contentType = events, mediaType+";stream=watch"
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Warning", `299 - "deprecated"`)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestRepliesAreDecodedAsTheirContentTypeSays(t *testing.T) {
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(mediaType, func(t *testing.T) {
			_, source := configMaps(t, &rest.Config{Host: serve(t, mediaType), WarningHandler: rest.NoWarnings{}})
			var got []runtime.Object
			keep := func(p Payload) error {
				obj, err := p.Decode()
				got = append(got, obj)
				return err
			}
			_, err := source.List(t.Context(), metav1.ListOptions{}, keep)
			must(t, err)
			_, err = source.ListMetadata(t.Context(), metav1.ListOptions{}, keep)
			must(t, err)
			events, err := source.Watch(t.Context(), metav1.ListOptions{})
			must(t, err)
			defer events.Close()
			kind, event, err := events.Next()
			must(t, err)
			must(t, keep(event))

			want := []runtime.Object{&sample, &metav1.PartialObjectMetadata{ObjectMeta: sample.ObjectMeta}, &sample}
			if diff := cmp.Diff(want, got); diff != "" || kind != watch.Added {
				t.Errorf("got a %s event; objects (-want +got):\n%s", kind, diff)
			}
			if _, _, err := events.Next(); retry.Classify(err) != retry.Ended {
				t.Errorf("the stream ended with %v", err)
			}
		})
	}
}

type countingLimiter struct {
	flowcontrol.RateLimiter
	waits int
}

func (l *countingLimiter) Wait(context.Context) error { l.waits++; return nil }

type warningList []string

func (w *warningList) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRequestsAreThoseOfTheTypedClient(t *testing.T) {
	type observed struct {
		URLs     []string
		Headers  []http.Header
		Warnings warningList
		Waits    int
	}
	for name, content := range map[string]rest.ContentConfig{
		"default": {},
		"JSON":    {ContentType: runtime.ContentTypeJSON},
		"both":    {AcceptContentTypes: runtime.ContentTypeJSON + "," + runtime.ContentTypeProtobuf},
	} {
		t.Run(name, func(t *testing.T) {
			host := serve(t, runtime.ContentTypeJSON)
			observe := func(read func(TypedClient[*corev1.ConfigMapList], Source)) (o observed) {
				limiter := &countingLimiter{RateLimiter: flowcontrol.NewFakeAlwaysRateLimiter()}
				read(configMaps(t, &rest.Config{
					Host: host + "/clusters/east", ContentConfig: content, Timeout: time.Minute,
					BearerToken: "secret", UserAgent: "agent", Impersonate: rest.ImpersonationConfig{UserName: "someone"},
					RateLimiter: limiter, WarningHandler: &o.Warnings,
					WrapTransport: func(next http.RoundTripper) http.RoundTripper {
						return roundTripper(func(r *http.Request) (*http.Response, error) {
							o.URLs, o.Headers = append(o.URLs, r.URL.String()), append(o.Headers, r.Header)
							return next.RoundTrip(r)
						})
					},
				}))
				o.Waits = limiter.waits
				return o
			}
			listOptions, watchOptions := metav1.ListOptions{Limit: 500, LabelSelector: "a=b"}, metav1.ListOptions{
				ResourceVersion: "5", ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
				SendInitialEvents: new(true), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(300)),
			}

			want := observe(func(client TypedClient[*corev1.ConfigMapList], _ Source) {
				_, err := client.List(t.Context(), listOptions)
				must(t, err)
				w, err := client.Watch(t.Context(), watchOptions)
				must(t, err)
				w.Stop()
			})
			got := observe(func(_ TypedClient[*corev1.ConfigMapList], source Source) {
				_, err := source.List(t.Context(), listOptions, func(Payload) error { return nil })
				must(t, err)
				w, err := source.Watch(t.Context(), watchOptions)
				must(t, err)
				w.Close()
			})
			if diff := cmp.Diff(want, got); diff != "" || len(want.URLs) != 2 || len(want.Warnings) != 2 || want.Waits != 1 {
				t.Errorf("typed: %+v\n(-typed +ours):\n%s", want, diff)
			}
		})
	}
}

func TestACutStreamIsNeverABadObject(t *testing.T) {
	_, source := configMaps(t, &rest.Config{Host: "localhost"})
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		_, frame := encodeSample(t, mediaType)
		frame = bytes.TrimSuffix(frame, []byte("\n"))
		for cut := range len(frame) {
			for _, end := range []error{io.EOF, errors.New("stream error: INTERNAL_ERROR")} {
				body := io.MultiReader(bytes.NewReader(frame), bytes.NewReader(frame[:cut]), iotest.ErrReader(end))
				frames, err := source.(*restSource).decoder.Stream(iotest.OneByteReader(body), mediaType)
				must(t, err)
				events := &wireStream{events: frames}
				_, _, err = events.Next()
				must(t, err)
				if _, _, err := events.Next(); err == nil || (retry.Classify(err) != retry.Ended && retry.Classify(err) != retry.Unreachable) {
					t.Errorf("%s cut at %d by %v: %v", mediaType, cut, end, err)
				}
			}
		}
	}
}

func TestARegistryWithoutTheOptionsIsRefused(t *testing.T) {
	client, _ := configMaps(t, &rest.Config{Host: "localhost"})
	registry, err := scheme.New(func(s *runtime.Scheme) error {
		s.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{}, &corev1.ConfigMapList{})
		return nil
	})
	must(t, err)
	if _, err := FromTypedClient(client, TypedClientOptions{Registry: registry}); err == nil || !strings.Contains(err.Error(), "Kind=ListOptions") {
		t.Errorf("got %v", err)
	}
}
