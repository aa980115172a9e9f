package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	examplescheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
)

const (
	asJSON     = runtime.ContentTypeJSON
	asProtobuf = runtime.ContentTypeProtobuf
	asYAML     = runtime.ContentTypeYAML
)

// known has the built-in kinds, the example API and the kinds of shapes_test.go and custom_test.go.
var known = func() *runtime.Scheme {
	s := runtime.NewScheme()
	must(0, errors.Join(kubescheme.AddToScheme(s), examplescheme.AddToScheme(s)))
	addShapes(s)
	addCustomKinds(s)
	return s
}()

var (
	codecs  = serializer.NewCodecFactory(known).WithoutConversion()
	podKind = corev1.SchemeGroupVersion.WithKind("Pod")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// canned is a server with one reply.
type canned struct {
	contentType string
	body        []byte
}

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.contentType}}, Body: io.NopCloser(bytes.NewReader(c.body))}, nil
}

func (c canned) config() *rest.Config {
	return &rest.Config{Host: "http://memory.invalid", Transport: c, QPS: -1}
}

// subject is one of our decoders, and the client of client-go's that it must agree with.
type subject struct {
	*Decoder
	name       string
	stockList  func(canned) (runtime.Object, error)
	stockWatch func(canned) (watch.Interface, error)
}

func typed(kind schema.GroupVersionKind, options Options) subject {
	version := kind.GroupVersion()
	k := Kind{
		New:              func() runtime.Object { return must(known.New(kind)) },
		NewList:          func() runtime.Object { return must(known.New(version.WithKind(kind.Kind + "List"))) },
		GroupVersionKind: kind,
	}
	request := func(c canned) *rest.Request {
		config := c.config()
		config.GroupVersion, config.NegotiatedSerializer = &version, codecs
		return must(rest.RESTClientFor(config)).Get().Resource("things")
	}
	return subject{
		Decoder: NewDecoder(runtime.NewClientNegotiator(codecs, version), k, options),
		name:    "typed",
		stockList: func(c canned) (runtime.Object, error) {
			list := k.NewList()
			return list, request(c).Do(context.Background()).Into(list)
		},
		stockWatch: func(c canned) (watch.Interface, error) { return request(c).Watch(context.Background()) },
	}
}

var things = schema.GroupVersionResource{Version: "v1", Resource: "things"}

func untyped(options Options) subject {
	client := func(c canned) dynamic.ResourceInterface {
		return dynamic.NewForConfigOrDie(c.config()).Resource(things)
	}
	return subject{
		Decoder: NewUnstructuredDecoder(options),
		name:    "unstructured",
		stockList: func(c canned) (runtime.Object, error) {
			return client(c).List(context.Background(), metav1.ListOptions{})
		},
		stockWatch: func(c canned) (watch.Interface, error) {
			return client(c).Watch(context.Background(), metav1.ListOptions{})
		},
	}
}

func partial(options Options) subject {
	client := func(c canned) metadata.ResourceInterface {
		return metadata.NewForConfigOrDie(c.config()).Resource(things)
	}
	return subject{
		Decoder: NewMetadataDecoder(options),
		name:    "metadata",
		stockList: func(c canned) (runtime.Object, error) {
			return client(c).List(context.Background(), metav1.ListOptions{})
		},
		stockWatch: func(c canned) (watch.Interface, error) {
			return client(c).Watch(context.Background(), metav1.ListOptions{})
		},
	}
}

// outcome is what came of a reply, up to its first error. A list's items are adds.
type outcome struct {
	Events []watch.Event
	Meta   metav1.ListMeta
	err    error
}

// take decodes a frame, and then overwrites it as the next read might.
func (o *outcome) take(eventType watch.EventType, frame Frame) error {
	before := bytes.Clone(frame.data)
	object, err := frame.Decode()
	if !bytes.Equal(before, frame.data) {
		panic("Decode changed its frame")
	}
	for i := range frame.data {
		frame.data[i] = '#'
	}
	if err == nil {
		o.Events = append(o.Events, watch.Event{Type: eventType, Object: object})
	}
	return err
}

func (s subject) list(contentType string, body io.Reader) (o outcome) {
	o.Meta, o.err = s.List(body, contentType, func(frame Frame) error { return o.take(watch.Added, frame) })
	return o
}

func (s subject) watch(contentType string, body io.Reader) (o outcome) {
	stream, err := s.Stream(body, contentType)
	for err == nil {
		var eventType watch.EventType
		var frame Frame
		if eventType, frame, err = stream.Next(); err == nil {
			err = o.take(eventType, frame)
		}
	}
	if err != io.EOF { //nolint:errorlint // Only io.EOF itself is a clean end.
		o.err = err
	}
	return o
}

func (s subject) expected(eventType watch.EventType, object runtime.Object) watch.Event {
	if eventType == watch.Bookmark && s.options.Keep != nil {
		return watch.Event{Type: eventType, Object: object}
	}
	object = s.options.Keep.Prune(object)
	if accessor, ok := object.(metav1.Object); ok && s.options.DropManagedFields {
		accessor.SetManagedFields(nil)
	}
	return watch.Event{Type: eventType, Object: object}
}

func (s subject) listByClientGo(c canned) (o outcome) {
	list, err := s.stockList(c)
	if err != nil {
		return outcome{err: err}
	}
	for _, item := range must(meta.ExtractList(list)) {
		o.Events = append(o.Events, s.expected(watch.Added, item))
	}
	accessor := must(meta.ListAccessor(list))
	o.Meta = metav1.ListMeta{
		ResourceVersion: accessor.GetResourceVersion(), Continue: accessor.GetContinue(), RemainingItemCount: accessor.GetRemainingItemCount(),
	}
	return o
}

var errUnusable = errors.New("client-go gave an event that its reflector cannot use")

// watchByClientGo has no error for a stream that is cut short, since client-go has none.
func (s subject) watchByClientGo(c canned) (o outcome) {
	w, err := s.stockWatch(c)
	if err != nil {
		return outcome{err: err}
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		status, isStatus := event.Object.(*metav1.Status)
		switch {
		case isStatus && status.Details != nil && len(status.Details.Causes) > 1 && status.Details.Causes[1].Type == "ClientWatchDecoding":
			o.err = errors.New(status.Message)
			return o
		case event.Type == watch.Error && !isStatus, event.Type != watch.Error && reflect.TypeOf(event.Object) != s.objectType:
			o.err = errUnusable
			return o
		}
		o.Events = append(o.Events, s.expected(event.Type, event.Object))
	}
	return o
}

// same is stricter than the API's semantic equality: it tells nil from empty, and
// compares the insides of quantities and times.
func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
	}
}

// agreeOnList fails unless both refuse the list, or both read the same from it.
func (s subject) agreeOnList(t testing.TB, contentType string, body []byte) outcome {
	t.Helper()
	got, want := s.list(contentType, bytes.NewReader(body)), s.listByClientGo(canned{contentType, body})
	if (got.err == nil) != (want.err == nil) {
		t.Fatalf("%s list %.2000q:\nour error: %v\nclient-go's: %v", s.name, body, got.err, want.err)
	}
	if got.err == nil {
		same(t, s.name+" list "+printable(string(body)), want, got)
	}
	return got
}

// agreeOnWatch fails unless both read the same events, and then end or fail alike.
func (s subject) agreeOnWatch(t testing.TB, contentType string, body []byte) outcome {
	t.Helper()
	got, want := s.watch(contentType, bytes.NewReader(body)), s.watchByClientGo(canned{contentType, body})
	// client-go may wait for the end of an event that we can already tell is broken, and
	// the other way round.
	cutShort := errors.Is(got.err, ErrTruncated) || want.err == nil && (errors.Is(got.err, ErrMalformed) || errors.Is(got.err, ErrTooLarge))
	if (got.err == nil) != (want.err == nil) && !cutShort || len(got.Events) != len(want.Events) {
		t.Fatalf("%s watch %.2000q:\nwe read %d events, then: %v\nclient-go read %d, then: %v", s.name, body, len(got.Events), got.err, len(want.Events), want.err)
	}
	same(t, s.name+" watch "+printable(string(body)), want.Events, got.Events)
	return got
}

func formatOf(mediaType string) runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	return info
}

// encode writes an object as it is, so it must name its kind if that is wanted.
func encode(mediaType string, object runtime.Object) []byte {
	return must(runtime.Encode(formatOf(mediaType).Serializer, object))
}

// event frames an encoded object as the server does.
func event(mediaType string, eventType watch.EventType, object []byte) []byte {
	stream := formatOf(mediaType).StreamSerializer
	var framed bytes.Buffer
	envelope := &metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: object}}
	must(stream.NewFrameWriter(&framed).Write(must(runtime.Encode(stream.Serializer, envelope))))
	return framed.Bytes()
}

// replies returns a list of the objects, and a watch with an event for each.
func replies(mediaType string, kind schema.GroupVersionKind, list runtime.Object, objects ...runtime.Object) (listed, watched []byte) {
	must(0, meta.SetList(list, objects))
	list.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	list.(metav1.ListInterface).SetResourceVersion("7")
	listed = encode(mediaType, list)
	for i, object := range objects {
		object = object.DeepCopyObject()
		object.GetObjectKind().SetGroupVersionKind(kind)
		eventType := []watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark}[i%4]
		watched = append(watched, event(mediaType, eventType, encode(mediaType, object))...)
	}
	return listed, watched
}
