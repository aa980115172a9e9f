package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// decodeAll goes on past objects that cannot be decoded.
func decodeAll(d *Decoder, mediaType string, listed, watched []byte) (names []string, failures []error) {
	decode := func(frame Frame) error {
		if object, err := frame.Decode(); err != nil {
			failures = append(failures, err)
		} else {
			names = append(names, object.(metav1.Object).GetName())
		}
		return nil
	}
	must(d.List(bytes.NewReader(listed), mediaType, decode))
	for stream := must(d.Stream(bytes.NewReader(watched), mediaType)); ; {
		_, frame, err := stream.Next()
		if err != nil {
			return names, failures
		}
		must(0, decode(frame))
	}
}

func TestBadObjectIsNamedWithItsField(t *testing.T) {
	for _, c := range []struct {
		mediaType, old, replacement string
		field, reason               string
	}{
		{asJSON, `"priority":-3`, `"priority":"` + secret + `"`, "spec.priority", "the JSON string is not a valid int32"},
		{asJSON, `"priority":-3`, `"priority":12345678901`, "spec.priority", "the JSON number is not a valid int32"},
		{asJSON, `"second"`, `{"` + secret + `":1}`, "spec.containers[1].name", "the JSON object is not a valid string"},
		{asJSON, `"1234567"`, `"` + secret + `"`, "spec.containers[1].resources.limits.cpu", "the JSON string is not a valid resource.Quantity"},
		{asJSON, `"2001-09-09T01:46:40Z"`, `"` + secret + `"`, "metadata.creationTimestamp", "the JSON string is not a valid v1.Time"},
		{asProtobuf, "1234567", secret, "spec.containers[1].resources.limits.cpu", "the protobuf is not a valid resource.Quantity"},
		{asProtobuf, "\x0a\x06second", "\x08\x06second", "spec.containers[1].name", "the protobuf is not a valid string"},
	} {
		listed, watched := podReplies(c.mediaType, examplePod("bad"), examplePod("good"))
		spoil := func(data []byte) []byte { return bytes.Replace(data, []byte(c.old), []byte(c.replacement), 1) }
		names, failures := decodeAll(typed(podKind, Options{}).Decoder, c.mediaType, spoil(listed), spoil(watched))
		same(t, "decoded objects", []string{"good", "good"}, names)
		want := &ObjectError{Namespace: "ns", Name: "bad", UID: "u", ResourceVersion: "5", Field: c.field, Reason: c.reason}
		if diff := cmp.Diff([]error{want, want}, failures); diff != "" {
			t.Errorf("%q (-want +got):\n%s", c.replacement, diff)
		}
	}
}

func TestNoErrorHoldsContents(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		s := typed(podKind, Options{})
		listed, watched := podReplies(mediaType, examplePod("a"))
		failures := 0
		for read, whole := range map[*func(string, io.Reader) outcome][]byte{new(s.list): listed, new(s.watch): watched} {
			for i := range whole {
				for _, c := range []byte{'"', '}', 0x7f} {
					spoiled := bytes.Clone(whole)
					spoiled[i] = c
					if err := (*read)(mediaType, bytes.NewReader(spoiled)).err; err != nil {
						if failures++; strings.Contains(err.Error(), secret) {
							t.Fatalf("%q: got %v", spoiled, err)
						}
					}
				}
			}
		}
		if failures == 0 {
			t.Error("nothing failed")
		}
	})
}

func TestBadFieldIsNamedWhereClientGoDecodes(t *testing.T) {
	type quoted struct {
		A int `json:"a,string"`
	}
	type promoted struct {
		A int              `json:"a"`
		B struct{ keeper } `json:"b"`
	}
	for field, shape := range map[string]shapeCase{"spec": of[quoted](), "spec.a": of[promoted]()} {
		d := NewDecoder(runtime.NewClientNegotiator(codecs, shapesVersion), Kind{New: shape.object.DeepCopyObject, NewList: shape.list.DeepCopyObject}, Options{})
		_, failures := decodeAll(d, asJSON, []byte(`{"items":[{"metadata":{"name":"bad"},"spec":{"a":"`+secret+`"}}]}`), nil)
		if text := fmt.Sprint(failures); !strings.Contains(text, "object bad: field "+field+":") || strings.Contains(text, secret) {
			t.Errorf("%T: got %s", shape.object, text)
		}
	}
}

type explosive struct{}

func (*explosive) UnmarshalJSON(data []byte) error {
	if string(data) != "1" {
		panic(string(data))
	}
	return nil
}

func TestPanicInAnUnmarshalerSpoilsOneObject(t *testing.T) {
	const good = `{"spec":1,"metadata":{"name":"good"}}`
	d := NewDecoder(runtime.NewClientNegotiator(codecs, shapesVersion), Kind{
		New:     func() runtime.Object { return &holder[explosive]{} },
		NewList: func() runtime.Object { return &holderList[explosive]{} },
	}, Options{})
	names, failures := decodeAll(d, asJSON, []byte(`{"items":[`+
		strings.Repeat(good+",", 5)+`{"spec":"`+secret+`","metadata":{"name":"bad"}},`+good+`]}`), nil)
	same(t, "decoded objects", slices.Repeat([]string{"good"}, 6), names)
	if text := errors.Join(failures...).Error(); !strings.Contains(text, "object bad") || !strings.Contains(text, "panicked") || strings.Contains(text, secret) {
		t.Errorf("got %q", text)
	}
}

func TestOversizedFrameIsNamedAndNotRead(t *testing.T) {
	const limit = 64 << 10
	eachEncoding(t, func(t *testing.T, mediaType string) {
		s := typed(podKind, Options{})
		s.limit = limit
		fits, huge := examplePod("fits"), examplePod("huge")
		fits.Annotations["padding"] = strings.Repeat("x", limit-2000)
		huge.Annotations["padding"] = strings.Repeat(secret, 4*limit)
		listed, watched := podReplies(mediaType, fits, fits, huge)
		for read, whole := range map[*func(string, io.Reader) outcome][]byte{new(s.list): listed, new(s.watch): watched} {
			body := bytes.NewReader(whole)
			got := (*read)(mediaType, body)
			if len(got.Events) != 2 || !errors.Is(got.err, ErrTooLarge) || !strings.HasPrefix(got.err.Error(), "object ns/huge is larger") {
				t.Errorf("got %d objects, and then %v", len(got.Events), got.err)
			}
			if taken := len(whole) - body.Len(); taken > 3*limit {
				t.Errorf("read %d bytes for three frames, with a limit of %d", taken, limit)
			}
		}
	})
}

func TestSpaceBetweenEventsIsNotAFrame(t *testing.T) {
	s := typed(podKind, Options{})
	s.limit = 4 << 10
	space := strings.Repeat("\n", 10*s.limit)
	if got := s.watch(asJSON, bytes.NewReader(filled(space+`{"type":"ADDED","object":@}`+space))); len(got.Events) != 1 || got.err != nil {
		t.Errorf("got %d events, and then %v", len(got.Events), got.err)
	}
}

func TestErrorFromVisitEndsTheList(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		listed, _ := podReplies(mediaType, examplePod("a"), examplePod("b"))
		enough, visits := errors.New("enough"), 0
		_, err := typed(podKind, Options{}).List(bytes.NewReader(listed), mediaType, func(Frame) error {
			visits++
			return enough
		})
		if !errors.Is(err, enough) || visits != 1 {
			t.Errorf("got %d visits and error %v", visits, err)
		}
	})
}

func TestAnObjectThatNestsTooDeeplyIsNamedWithTheLimit(t *testing.T) {
	for _, pair := range [][2]string{{"[", "]"}, {`{"a":`, "}"}} {
		nested := strings.Repeat(pair[0], 10_000) + "1e999" + strings.Repeat(pair[1], 10_000)
		listed, watched := jsonReplies(podKind, `"unknown":`+nested+`,"metadata":{"name":"deep"}`)
		for _, s := range []subject{typed(podKind, Options{}), untyped(Options{}), partial(Options{})} {
			_, failures := decodeAll(s.Decoder, asJSON, listed, watched)
			want := &ObjectError{Name: "deep", Reason: "its JSON is nested more than 10000 levels deep, which is client-go's limit too"}
			same(t, s.name+" errors", []error{want, want}, failures)
		}
	}
}
