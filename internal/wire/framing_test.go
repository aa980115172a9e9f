package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// secret stands for an object's contents, which no error may hold.
const secret = "hunter2"

func examplePod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: name, UID: "u", ResourceVersion: "5", CreationTimestamp: metav1.Unix(1e9, 0),
			Annotations:   map[string]string{"tricky": `\"}]{[\\` + secret + `\`},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "m", FieldsV1: metav1.NewFieldsV1(`{"k:{\"a\":\"}\"}":{}}`)}},
		},
		Spec: corev1.PodSpec{Priority: new(int32(-3)), Containers: []corev1.Container{
			{Name: "first", Args: []string{"a", secret}},
			{Name: "second", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1234567")}}},
		}},
	}
}

func podReplies(mediaType string, pods ...runtime.Object) (listed, watched []byte) {
	return replies(mediaType, podKind, &corev1.PodList{}, pods...)
}

func eachEncoding(t *testing.T, run func(t *testing.T, mediaType string)) {
	t.Run("json", func(t *testing.T) { run(t, asJSON) })
	t.Run("protobuf", func(t *testing.T) { run(t, asProtobuf) })
}

// pieces hands out at most size bytes a read.
type pieces struct {
	rest []byte
	size int
}

func (p *pieces) Read(into []byte) (int, error) {
	if len(p.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(into[:min(p.size, len(into))], p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

func TestRepliesSplitAnywhere(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		s := typed(podKind, Options{})
		large := examplePod("large")
		large.Annotations["large"] = strings.Repeat(`\"`, keptBuffer)
		for _, c := range []struct {
			pods  []runtime.Object
			sizes []int
		}{
			{[]runtime.Object{examplePod("a"), examplePod("b")}, []int{1, 2, 3, 5, 7, 8, 9, 31, 63, 64, 65, 127}},
			{append(slices.Repeat([]runtime.Object{examplePod("a")}, 150), large, examplePod("b")), []int{1000, 4096, 1 << 20}},
		} {
			listed, watched := podReplies(mediaType, c.pods...)
			wantList, wantWatch := s.listByClientGo(canned{mediaType, listed}), s.watchByClientGo(canned{mediaType, watched})
			for _, size := range c.sizes {
				same(t, fmt.Sprint("list in pieces of ", size), wantList, s.list(mediaType, &pieces{listed, size}))
				same(t, fmt.Sprint("watch in pieces of ", size), wantWatch, s.watch(mediaType, iotest.DataErrReader(&pieces{watched, size})))
			}
		}
	})
}

// A watch is mostly silent, so an event must not wait for the next.
func TestNextReadsNoFurtherThanTheEvent(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		_, watched := podReplies(mediaType, examplePod("a"))
		if mediaType == asJSON {
			watched = bytes.TrimSpace(watched)
		}
		beyond := bytes.NewReader([]byte("more"))
		stream := must(typed(podKind, Options{}).Stream(io.MultiReader(bytes.NewReader(watched), beyond), mediaType))
		if _, _, err := stream.Next(); err != nil || beyond.Len() != len("more") {
			t.Errorf("read %d bytes beyond the event; error: %v", len("more")-beyond.Len(), err)
		}
	})
}

const bare = `{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a"}}`

// oddWatches are JSON that no server writes. In each, @ stands for an object.
var oddWatches = []string{
	``, " \r\n\t", `{"type":"ADDED","object":@}{"type":"DELETED","object":@}`, "\r\n { \"type\" : \"ADDED\" ,\n\t\"object\" : @ } \r\n\r\n",
	`{"object":@,"type":"MODIFIED"}`, `{"type":"\u0041DDED","\u006fbject":@}`, `{"type":"ADDED","object":@,"more":[{"type":1}]}`,
	`{"type":"DELETED","type":"ADDED","object":{},"object":@}`, `{"type":"ADDED","object":@,"object":null}`, `{"type":"ADDED","type":"ADDED"}`,
	`{"Type":"ADDED","Object":@}`, `{"type":"added","object":@}`, `{"type":"ADDED"}`, `{"object":@}`, `{"type":"ADDED","object":null}`,
	`{"type":"ADDED","object":[@]}`, `{"type":"ADDED","object":"x"}`, `{"type":1,"object":@}`, `{"type":"ADDED","object":@,}`, `{"type":"ADDED","object":@},`,
	`{"type":"ADDED","object":@,"kind":"Pod","apiVersion":"v1"}`, `@`, `{}`, `null `, `[]`, `<html>`, "\ufeff" + `{"type":"ADDED","object":@}`,
	`{"type":"ADDED","object":{}}`, `{"type":"ADDED","object":{"kind":"Pod"}}`, `{"type":"ADDED","object":{"apiVersion":"v1"}}`,
	`{"type":"ADDED","object":{"kind":"Node","apiVersion":"v1"}}`, `{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v2"}}`,
	`{"type":"ADDED","object":{"kind":"Pod","apiVersion":"/v1"}}`, `{"type":"ADDED","object":{"kind":"Pod","apiVersion":"a/b/c"}}`,
	`{"type":"ADDED","object":{"Kind":"Pod","APIVersion":"v1"}}`, `{"type":"ADDED","object":{"kind":"Pod","APIVersion":"v1"}}`,
	`{"type":"ADDED","object":{"kind":"Node","kind":"Pod","apiVersion":"v1","kind":null}}`, `{"type":"ADDED","object":{"kind":1,"apiVersion":"v1"}}`,
	`{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v1","items":[{"a":1}]}}`, `{"type":"ADDED","object":{"kind":"Status","apiVersion":"v1"}}`,
	`{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","code":410,"reason":"Expired"}}`,
	`{"type":"ERROR","object":@}`, `{"type":"ERROR","object":{}}`,
}

// oddLists are legal, or else refused by client-go too.
var oddLists = []string{
	`{"items":[@,@],"metadata":{"resourceVersion":"7","continue":"c","remainingItemCount":3},"apiVersion":"v1","kind":"PodList"}`,
	`{"items":[@,{"metadata":{"name":"b"}},@],"apiVersion":"v1","kind":"PodList"}`,
	" {\n\"kind\" : \"PodList\" , \"apiVersion\":\"v1\",\r\n\t\"\\u0069tems\" : [ @ , @ ] , \"more\" : [ {\"items\":1} ] , \"n\" : 1 } \n",
	`{"kind":"PodList","apiVersion":"v1","items":null}`, `{"kind":"PodList","apiVersion":"v1","items":[]}`, `{"kind":"PodList","apiVersion":"v1"}`,
	`{"kind":"PodList","apiVersion":"v1","Items":[@]}`, `{"kind":"PodList","apiVersion":"v1","items":[{}]}`, `{"kind":"PodList","apiVersion":"v1","items":[null]}`,
	`{"kind":"PodList","apiVersion":"v1","items":[{"kind":"Node"},{"apiVersion":"v2"}]}`, `{"kind":"PodList","apiVersion":"v1","items":[1]}`,
	`{"kind":"PodList","apiVersion":"v1","items":[@,]}`, `{"kind":"PodList","apiVersion":"v1","items":[@ @]}`, `{"kind":"PodList","apiVersion":"v1","items":{}}`,
	`{"kind":"PodList","apiVersion":"v1","items":[@]}}`, `{"kind":"PodList","apiVersion":"v1","items":[@],"n":tru}`, `[@]`, `<html>`, ``,
}

func filled(template string) []byte { return []byte(strings.ReplaceAll(template, "@", bare)) }

func TestOddJSON(t *testing.T) {
	for _, s := range []subject{typed(podKind, Options{}), untyped(Options{})} {
		for _, template := range oddWatches {
			s.agreeOnWatch(t, asJSON, filled(template))
		}
		for _, template := range oddLists {
			s.agreeOnList(t, asJSON, filled(template))
		}
		listed, watched := podReplies(asJSON, examplePod("a"))
		var spacedList, spacedWatch bytes.Buffer
		must(0, errors.Join(json.Indent(&spacedList, listed, "\r", " \t"), json.Indent(&spacedWatch, watched, "\r", " \t")))
		s.agreeOnAll(t, asJSON+"; charset=utf-8", 1, spacedList.Bytes(), spacedWatch.Bytes())
	}
}

func TestWhatIsNotTheListIsAnError(t *testing.T) {
	pods, _ := podReplies(asProtobuf)
	nodes, _ := replies(asProtobuf, podKind.GroupVersion().WithKind("Node"), &corev1.NodeList{})
	pod := examplePod("a")
	pod.SetGroupVersionKind(podKind)
	for _, c := range []struct {
		canned
		typedOnly bool
	}{
		{canned: canned{asJSON, []byte(`{}`)}},
		{canned: canned{asJSON, []byte(`null`)}},
		{canned: canned{asJSON, []byte(`{"error":"` + secret + `"}`)}},
		{canned: canned{asJSON, []byte(`{"items":[]}`)}},
		{canned: canned{asJSON, []byte(`{"kind":"Status","apiVersion":"v1","status":"Success"}`)}},
		{canned: canned{asJSON, []byte(`{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"apps/v1","resources":[]}`)}},
		{canned: canned{asJSON, []byte(`{"kind":"APIGroupList","apiVersion":"v1","groups":[]}`)}},
		{canned: canned{asJSON, filled(`{"kind":"PodList","apiVersion":"v1","items":[@],"items":[]}`)}},
		{canned: canned{asJSON, encode(asJSON, pod)}},
		{canned: canned{asJSON, []byte(`{"kind":"NodeList","apiVersion":"v1","items":[]}`)}, typedOnly: true},
		{canned: canned{asJSON, []byte(`{"items":[],"kind":"NodeList","apiVersion":"v1"}`)}, typedOnly: true},
		{canned: canned{asProtobuf, nodes}, typedOnly: true},
		{canned: canned{asProtobuf, encode(asProtobuf, pod)}},
		{canned: canned{asProtobuf, []byte("<html>" + secret)}},
		{canned: canned{asYAML, []byte("error: " + secret)}},
		{canned: canned{"text/html", pods}},
		{canned: canned{";;", pods}},
	} {
		for i, s := range []subject{typed(podKind, Options{}), untyped(Options{}), partial(Options{})} {
			err := s.list(c.contentType, bytes.NewReader(c.body)).err
			if (i == 0 || !c.typedOnly) && (!errors.Is(err, ErrMalformed) && !errors.As(err, new(*ObjectError)) || strings.Contains(err.Error(), secret)) {
				t.Errorf("%s, %s %q: got error %v", s.name, c.contentType, c.body, err)
			}
		}
	}
}

func TestStatusBecomesItsError(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		status := apierrors.NewResourceExpired("too old").Status()
		status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
		for _, s := range []subject{typed(podKind, Options{}), partial(Options{}), untyped(Options{})} {
			if s.dynamic && mediaType != asJSON {
				continue
			}
			if err := s.list(mediaType, bytes.NewReader(encode(mediaType, &status))).err; !apierrors.IsResourceExpired(err) {
				t.Errorf("%s list: got %v, want the status", s.name, err)
			}
			got := s.agreeOnWatch(t, mediaType, event(mediaType, watch.Error, encode(mediaType, &status)))
			if len(got.Events) != 1 || !apierrors.IsResourceExpired(apierrors.FromObject(got.Events[0].Object)) {
				t.Errorf("%s watch: got %v, want the status", s.name, got)
			}
		}
	})
}

func TestRepliesCutAnywhere(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		s := typed(podKind, Options{})
		listed, watched := podReplies(mediaType, examplePod("a"), examplePod("b"))
		_, first := podReplies(mediaType, examplePod("a"))
		errReset := errors.New("connection reset")
		reset := func(data []byte) io.Reader { return io.MultiReader(bytes.NewReader(data), iotest.ErrReader(errReset)) }
		for n := range len(listed) {
			// What follows the last item may be left out: a newline, or two empty fields.
			if got := s.list(mediaType, bytes.NewReader(listed[:n])); !errors.Is(got.err, ErrTruncated) && (n < len(listed)-4 || len(got.Events) != 2) {
				t.Fatalf("list cut at %d of %d: got %v", n, len(listed), got.err)
			}
			if err := s.list(mediaType, reset(listed[:n])).err; !errors.Is(err, ErrTruncated) || !errors.Is(err, errReset) {
				t.Fatalf("list reset at %d: got %v", n, err)
			}
		}
		for n := range len(watched) {
			between := n == 0 || n == len(first) || mediaType == asJSON && watched[n] == '\n'
			if err := s.watch(mediaType, bytes.NewReader(watched[:n])).err; between != (err == nil) || !between && !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("watch cut at %d of %d: got %v", n, len(watched), err)
			}
			if err := s.watch(mediaType, reset(watched[:n])).err; !errors.Is(err, ErrTruncated) || !errors.Is(err, errReset) {
				t.Fatalf("watch reset at %d: got %v", n, err)
			}
		}
	})
}

func fingerprints(d *Decoder, mediaType string, listed, watched []byte) (inList, inWatch []uint64) {
	must(d.List(bytes.NewReader(listed), mediaType, func(frame Frame) error {
		inList = append(inList, frame.Fingerprint())
		return nil
	}))
	for stream := must(d.Stream(bytes.NewReader(watched), mediaType)); ; {
		_, frame, err := stream.Next()
		if err != nil {
			return inList, inWatch
		}
		inWatch = append(inWatch, frame.Fingerprint())
	}
}

func TestFingerprintFollowsContents(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		changed := examplePod("a")
		changed.Spec.Containers[1].Name = "secone"
		listed, watched := podReplies(mediaType, examplePod("a"), examplePod("a"), changed, examplePod("b"))
		inList, inWatch := fingerprints(typed(podKind, Options{}).Decoder, mediaType, listed, watched)
		same(t, "fingerprints in a watch, against a list", inList, inWatch)
		if distinct := slices.Compact(slices.Sorted(slices.Values(inList))); inList[0] != inList[1] || len(distinct) != 3 || distinct[0] == 0 {
			t.Errorf("got %x, want only the first two equal, and no 0", inList)
		}
	})
}
