package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor"
	"k8s.io/apimachinery/pkg/watch"
)

func eachDecoder(t *testing.T, run func(t *testing.T, s subject, mediaType string)) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		for _, s := range []subject{typed(podKind, Options{}), partial(Options{}), untyped(Options{})} {
			if !s.dynamic || mediaType == asJSON {
				t.Run(s.name, func(t *testing.T) { run(t, s, mediaType) })
			}
		}
	})
}

func TestAnErrorEventNeedNotNameItsKind(t *testing.T) {
	eachDecoder(t, func(t *testing.T, s subject, mediaType string) {
		read := func(said metav1.TypeMeta) outcome {
			status := apierrors.NewResourceExpired("too old").Status()
			status.TypeMeta = said
			return s.watch(mediaType, bytes.NewReader(event(mediaType, watch.Error, encode(mediaType, &status))))
		}
		want := read(metav1.TypeMeta{Kind: "Status", APIVersion: "v1"})
		for _, said := range []metav1.TypeMeta{{}, {Kind: "Status"}, {APIVersion: "v1"}} {
			got := read(said)
			if got.err != nil || len(got.Events) != 1 || !apierrors.IsResourceExpired(apierrors.FromObject(got.Events[0].Object)) {
				t.Fatalf("%+v: got %v, want the status", said, got)
			}
			same(t, "the event", want, got)
		}
	})
}

func TestAnErrorEventThatHoldsSomethingElse(t *testing.T) {
	eachDecoder(t, func(t *testing.T, s subject, mediaType string) {
		named := examplePod("a")
		named.SetGroupVersionKind(podKind)
		for _, object := range []runtime.Object{&metav1.Status{}, examplePod("a"), named} {
			if got := s.watch(mediaType, bytes.NewReader(event(mediaType, watch.Error, encode(mediaType, object)))); !errors.Is(got.err, ErrMalformed) {
				t.Errorf("%T: got %v", object, got)
			}
		}
	})
}

func TestAMetadataWatchReadsWholeObjectsAsTheListDoes(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		// The items of a custom resource's list name their kind, and a built-in's do not.
		for _, said := range []metav1.TypeMeta{{}, {Kind: "Pod", APIVersion: "v1"}} {
			for _, options := range []Options{{}, {DropManagedFields: true}} {
				s, pod := partial(options), examplePod("a")
				pod.TypeMeta = said
				listed, watched := podReplies(mediaType, pod)
				watched = append(watched, event(mediaType, watch.Added, encode(mediaType, examplePod("kindless")))...)
				bookmark := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "9"}}
				bookmark.SetGroupVersionKind(podKind)
				watched = append(watched, event(mediaType, watch.Bookmark, encode(mediaType, bookmark))...)

				want, got := s.list(mediaType, bytes.NewReader(listed)), s.watch(mediaType, bytes.NewReader(watched))
				if want.err != nil || got.err != nil || len(got.Events) != 3 {
					t.Fatalf("got %d events; errors: %v, %v", len(got.Events), want.err, got.err)
				}
				same(t, "the object", want.Events, got.Events[:1])
				same(t, "the second name", "kindless", got.Events[1].Object.(*metav1.PartialObjectMetadata).Name)
				same(t, "the bookmark", "9", got.Events[2].Object.(*metav1.PartialObjectMetadata).ResourceVersion)
			}
		}
	})
}

func TestAMetadataWatchRefusesWhatIsNoObject(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		listMeta := metav1.ListMeta{ResourceVersion: "7"}
		status := &metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, ListMeta: listMeta}
		for _, c := range []watch.Event{
			{Type: watch.Added, Object: status},
			{Type: watch.Bookmark, Object: status},
			{Type: watch.Added, Object: &corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, ListMeta: listMeta}},
			{Type: watch.Deleted, Object: &corev1.Pod{}},
			{Type: watch.Bookmark, Object: &corev1.Pod{}},
		} {
			got := partial(Options{}).watch(mediaType, bytes.NewReader(event(mediaType, c.Type, encode(mediaType, c.Object))))
			if !errors.As(got.err, new(*ObjectError)) {
				t.Errorf("%s %T: got %v", c.Type, c.Object, got)
			}
		}
	})
}

func TestAWholeObjectWithBadMetadataIsNamedWithItsField(t *testing.T) {
	got := partial(Options{}).watch(asJSON, strings.NewReader(`{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a","labels":1}}}`))
	if got.err == nil || !strings.Contains(got.err.Error(), "object a: field metadata.labels") {
		t.Errorf("got %v", got.err)
	}
}

// padding reads as comment marks for ever.
type padding struct{}

func (padding) Read(into []byte) (int, error) {
	return copy(into, bytes.Repeat([]byte("#"), len(into))), nil
}

func TestAListThatOnlyTheCodecsReadHasALimit(t *testing.T) {
	const size = 256 << 20
	withCBOR := serializer.NewCodecFactory(known, serializer.WithSerializer(cbor.NewSerializerInfo)).WithoutConversion()
	s := typed(podKind, Options{})
	s.codecs = runtime.NewClientNegotiator(withCBOR, podKind.GroupVersion())
	for _, mediaType := range []string{runtime.ContentTypeCBOR, asYAML} {
		body := &io.LimitedReader{R: padding{}, N: size}
		err := s.list(mediaType, body).err
		if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "PodList in "+mediaType) {
			t.Fatalf("%s: got %v", mediaType, err)
		}
		if taken := size - body.N; taken > MaxFrameBytes+1 {
			t.Errorf("%s: read %d bytes", mediaType, taken)
		}
	}

	listed := encode(asYAML, &corev1.PodList{Items: []corev1.Pod{*examplePod("a")}})
	s.limit = len(listed)
	if got := s.list(asYAML, bytes.NewReader(listed)); got.err != nil || len(got.Events) != 1 {
		t.Errorf("a list of just the limit: got %v", got)
	}
}

func TestJSONAndProtobufListsHaveNoLimit(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		for _, plainList := range []bool{true, false} {
			s := typed(podKind, Options{})
			listed, _ := podReplies(mediaType, examplePod("a"), examplePod("b"), examplePod("c"), examplePod("d"))
			s.limit, s.layout.protoItems = len(listed)/2, plainList
			if got := s.list(mediaType, bytes.NewReader(listed)); got.err != nil || len(got.Events) != 4 {
				t.Errorf("plain is %t: got %d items; error: %v", plainList, len(got.Events), got.err)
			}
		}
	})
}
