package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/randfill"
)

var partialKind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")

// apiKinds returns every built-in and example kind that can be listed.
func apiKinds() (kinds []schema.GroupVersionKind) {
	for kind := range known.AllKnownTypes() {
		_, isObject := must(known.New(kind)).(metav1.Object)
		if isObject && kind.GroupVersion() != shapesVersion && known.Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds
}

func newFiller(seed int64, nilChance float64) *randfill.Filler {
	document := func(c randfill.Continue) []byte {
		return fmt.Appendf(nil, `{"f:%x":{".":{}},"n":[%d,%g,null]}`, c.Uint32(), c.Int63(), c.NormFloat64())
	}
	return randfill.NewWithSeed(seed).NilChance(nilChance).NumElements(0, 2).Funcs(
		func(*metav1.TypeMeta, randfill.Continue) {},
		func(f *metav1.FieldsV1, c randfill.Continue) { f.SetRawBytes(document(c)) },
		func(r *runtime.RawExtension, c randfill.Continue) { r.Raw = document(c) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse(fmt.Sprint(c.Intn(2000), []string{"", "m", "Mi", "e3", ".5Ei", "n"}[c.Intn(6)]))
		},
	)
}

// randomObjects returns sparse objects, and then a full one.
func randomObjects(seed int64, newObject func() runtime.Object) (objects []runtime.Object) {
	for i, nilChance := range []float64{1, 0.6, 0.8, 0} {
		object := newObject()
		filler := newFiller(4*seed+int64(i), nilChance)
		if nilChance == 0 {
			filler.NumElements(1, 1) // Reaches every field.
		}
		filler.Fill(object)
		objects = append(objects, object)
	}
	return objects
}

// agreeOnAll also makes sure that agreeing did not mean failing.
func (s subject) agreeOnAll(t *testing.T, mediaType string, count int, listed, watched []byte) {
	t.Helper()
	for _, got := range []outcome{s.agreeOnList(t, mediaType, listed), s.agreeOnWatch(t, mediaType, watched)} {
		if got.err != nil || len(got.Events) != count {
			t.Fatalf("%s, %s: got %d objects, want %d; error: %v", s.name, mediaType, len(got.Events), count, got.err)
		}
	}
}

func TestEveryKindEqualsClientGo(t *testing.T) {
	kinds, seeds := apiKinds(), 1
	if len(kinds) < 100 {
		t.Fatalf("found only %d kinds", len(kinds))
	}
	if os.Getenv("SOAK") != "" {
		seeds = 50
	}
	for i, kind := range kinds {
		t.Run(kind.GroupVersion().String()+"/"+kind.Kind, func(t *testing.T) {
			t.Parallel()
			for seed := range seeds {
				unique := int64(seed*len(kinds) + i)
				options := Options{DropManagedFields: (i+seed)%4 == 3, Share: Sharing((i + seed) % 3)}
				testKind(t, kind, unique, options)
				options.Share, options.Keep = Sharing((i+seed+1)%3), randomFields(unique, reflect.TypeOf(must(known.New(kind))))
				must(0, options.Keep.Check(must(known.New(kind))))
				testKind(t, kind, unique, options)
			}
		})
	}
}

func testKind(t *testing.T, kind schema.GroupVersionKind, seed int64, options Options) {
	s := typed(kind, options)
	objects := randomObjects(seed, s.kind.New)
	objects = append(objects, objects[1].DeepCopyObject()) // The table has all of this one's parts.
	for _, object := range objects {
		// Falling back to client-go's decoder would agree with it too.
		data := bytes.TrimSpace(encode(asJSON, object))
		for _, s := range []subject{s, untyped(options)} {
			if _, size := must(s.newObjectDecoder(asJSON)).decodeJSONByPlan(data); size != len(data) {
				t.Errorf("%s: the fast decoder gave up on %s", s.name, data)
			}
		}
		if message, ok := object.(protoObject); ok && options.Keep == nil && must(s.newObjectDecoder(asProtobuf)).decodeProtoByPlan(must(message.Marshal())) == nil {
			t.Errorf("the protobuf plan gave up on %s", data)
		}
	}
	for _, mediaType := range []string{asJSON, asProtobuf} {
		if _, ok := objects[0].(protoMessage); !ok && mediaType == asProtobuf {
			continue
		}
		listed, watched := replies(mediaType, kind, s.kind.NewList(), objects...)
		s.agreeOnAll(t, mediaType, len(objects), listed, watched)
		if mediaType == asJSON {
			untyped(options).agreeOnAll(t, mediaType, len(objects), listed, watched)
			partial(options).agreeOnList(t, mediaType, listed)
		}
	}
}

// A trimmed object is the same whatever its kind.
func TestTrimmedObjectsEqualClientGo(t *testing.T) {
	for seed := range int64(20) {
		s := partial(Options{DropManagedFields: seed%2 == 1, Share: Sharing(seed % 3)})
		objects := randomObjects(seed, s.kind.New)
		for _, mediaType := range []string{asJSON, asProtobuf} {
			listed, watched := replies(mediaType, partialKind, s.kind.NewList(), objects...)
			s.agreeOnAll(t, mediaType, len(objects), listed, watched)
		}
	}
}

func TestOtherFormatsGoThroughTheCodecs(t *testing.T) {
	s := typed(podKind, Options{DropManagedFields: true})
	list := s.kind.NewList()
	must(0, meta.SetList(list, []runtime.Object{examplePod("a"), examplePod("b")}))
	list.GetObjectKind().SetGroupVersionKind(podKind.GroupVersion().WithKind("PodList"))
	if got := s.agreeOnList(t, asYAML, encode(asYAML, list)); len(got.Events) != 2 {
		t.Errorf("got %d items, want 2; error: %v", len(got.Events), got.err)
	}
}
