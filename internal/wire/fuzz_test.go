package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// make fuzz runs the fuzz targets far faster than go test -fuzz does.

var typeKey = regexp.MustCompile(`(?i)"(kind|apiVersion)"`)

// skipOtherCases leaves out the one case in which client-go picks another type.
func skipOtherCases(t *testing.T, data []byte) {
	for _, key := range typeKey.FindAll(data, -1) {
		if string(key) != `"kind"` && string(key) != `"apiVersion"` {
			t.Skip()
		}
	}
}

func FuzzJSONValue(f *testing.F) {
	for i, value := range jsonValues {
		f.Add(value, uint8(i))
	}
	var readers []*objectDecoder
	for n := range shapeCases {
		readers = append(readers, must(typed(shapeKind(n), Options{Share: Sharing(n % 3)}).newObjectDecoder(asJSON)))
	}
	f.Fuzz(func(t *testing.T, value string, shape uint8) {
		agreeOnItem(t, readers[int(shape)%len(readers)], `{"spec":`+value+`}`)
	})
}

func FuzzJSONObject(f *testing.F) {
	kinds := apiKinds()
	for i := 0; i < len(kinds); i += 8 {
		object := encode(asJSON, randomObjects(int64(i), typed(kinds[i], Options{}).kind.New)[1])
		f.Add(string(bytes.TrimSpace(object)), uint8(i))
	}
	f.Fuzz(func(t *testing.T, object string, which uint8) {
		kind := kinds[int(which)%len(kinds)]
		agreeOnItem(t, must(typed(kind, Options{}).newObjectDecoder(asJSON)), object)
		if len(object) > 2 && object[0] == '{' && object[len(object)-1] == '}' && json.Valid([]byte(object)) {
			skipOtherCases(t, []byte(object))
			typed(kind, Options{Share: ShareParts}).agreeOnMembers(t, kind, object[1:len(object)-1])
			untyped(Options{Share: ShareParts}).agreeOnMembers(t, kind, object[1:len(object)-1])
		}
	})
}

func FuzzProtobufObject(f *testing.F) {
	kinds := apiKinds()
	for i := 0; i < len(kinds); i += 4 {
		if object, ok := randomObjects(int64(i), typed(kinds[i], Options{}).kind.New)[1].(interface{ Marshal() ([]byte, error) }); ok {
			f.Add(must(object.Marshal()), uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, object []byte, which uint8) {
		kind := kinds[int(which)%len(kinds)]
		s := typed(kind, Options{Share: Sharing(len(object) % 3)})
		if _, ok := s.kind.New().(protoMessage); !ok {
			t.Skip()
		}
		wrap := func(suffix string, body []byte) []byte {
			return encode(asProtobuf, &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: s.apiVersion, Kind: kind.Kind + suffix}, Raw: body})
		}
		listed := wrap("List", protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), object))
		s.agreeOnWatch(t, asProtobuf, event(asProtobuf, watch.Added, wrap("", object)))
		if s.agreeOnList(t, asProtobuf, listed).err == nil {
			typed(kind, Options{DropManagedFields: true}).agreeOnList(t, asProtobuf, listed)
		}
	})
}

// fuzzedReply picks a decoder and an encoding.
func fuzzedReply(which uint8) (subject, string) {
	switch which % 5 {
	case 0:
		return typed(podKind, Options{}), asJSON
	case 1:
		return untyped(Options{}), asJSON
	case 2:
		return partial(Options{}), asJSON
	case 3:
		return typed(podKind, Options{}), asProtobuf
	default:
		return partial(Options{}), asProtobuf
	}
}

func addReplies(f *testing.F, odd []string, pick func(listed, watched []byte) []byte) {
	for i, template := range odd {
		f.Add(filled(template), uint8(i%2), uint8(i))
	}
	for which := range uint8(5) {
		s, mediaType := fuzzedReply(which)
		if pod := examplePod("a"); s.name == "metadata" {
			trimmed := &metav1.PartialObjectMetadata{ObjectMeta: pod.ObjectMeta}
			f.Add(pick(replies(mediaType, partialKind, &metav1.PartialObjectMetadataList{}, trimmed, trimmed)), which, which)
		} else {
			f.Add(pick(podReplies(mediaType, pod, pod, pod, pod)), which, which)
		}
	}
}

// checkFraming fails on an error of an unknown sort, or an outcome that depends on
// how the reply was split.
func checkFraming(t *testing.T, read func(string, io.Reader) outcome, mediaType string, body []byte, piece uint8) outcome {
	whole, split := read(mediaType, bytes.NewReader(body)), read(mediaType, &pieces{body, int(piece) + 1})
	same(t, "objects, in pieces", whole.Events, split.Events)
	if err := whole.err; errors.Is(err, ErrTooLarge) {
		return whole // How much of the name was read may differ.
	} else if err != nil && !errors.Is(err, ErrTruncated) && !errors.Is(err, ErrMalformed) &&
		!errors.As(err, new(*ObjectError)) && !errors.As(err, new(*apierrors.StatusError)) {
		t.Fatalf("got a %T: %v", err, err)
	}
	same(t, "error, in pieces", fmt.Sprint(whole.err), fmt.Sprint(split.err))
	return whole
}

func FuzzWatch(f *testing.F) {
	addReplies(f, oddWatches, func(_, watched []byte) []byte { return watched })
	f.Fuzz(func(t *testing.T, body []byte, which, piece uint8) {
		s, mediaType := fuzzedReply(which)
		got := checkFraming(t, s.watch, mediaType, body, piece)
		skipOtherCases(t, body)
		want := s.watchByClientGo(canned{mediaType, body})
		// We read on past a Status with no kind, and past a whole object in a metadata watch.
		if n := len(want.Events); want.err != nil && len(got.Events) > n && (s.metadata || got.Events[n].Type == watch.Error) {
			same(t, "events before client-go's error", want.Events, append([]watch.Event(nil), got.Events[:n]...))
			return
		}
		// The dynamic client takes a Status or APIGroup of any API group for its own.
		if !s.dynamic || !errors.Is(want.err, errUnusable) {
			s.agreeOnWatch(t, mediaType, body)
		}
	})
}

func isTrimmedList(mediaType string, body []byte) bool {
	_, kind, _ := formatOf(mediaType).Serializer.Decode(body, nil, nil)
	return kind != nil && *kind == metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList")
}

// FuzzList lets us refuse what client-go accepts, since that takes nearly anything
// for a list. The fuzzers of objects do not.
func FuzzList(f *testing.F) {
	addReplies(f, oddLists, func(listed, _ []byte) []byte { return listed })
	f.Fuzz(func(t *testing.T, body []byte, which, piece uint8) {
		s, mediaType := fuzzedReply(which)
		// The metadata client reads any other list with encoding/json, or not at all.
		compared := s.name != "metadata" || isTrimmedList(mediaType, body)
		if checkFraming(t, s.list, mediaType, body, piece).err == nil && compared {
			skipOtherCases(t, body)
			s.agreeOnList(t, mediaType, body)
		}
	})
}

func FuzzScanner(f *testing.F) {
	for _, value := range jsonValues {
		f.Add([]byte(`{"padding":[`+value+`,"\\\"}",`+value+`]}`), uint8(len(value)))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		valid := json.Valid(data)
		checked := &tokens{data: data}
		if ok := checked.skip() && checked.next() == 0 && checked.pos == len(data); ok != valid && len(data) < maxDepth {
			t.Fatalf("%q: valid is %t, want %t", data, ok, valid)
		}
		in := &reader{source: &pieces{append(bytes.Clone(data), `,"}]"}]`...), int(piece) + 1}, limit: MaxFrameBytes}
		if value, err := in.value(); valid && !bytes.Equal(value, bytes.TrimSpace(data)) {
			t.Fatalf("%q: framed %q; error: %v", data, value, err)
		}
	})
}
