package compact

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
	"unique"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/apipb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
)

func expectEqual(t *testing.T, want, got any) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("-encoded +decoded:\n%s", cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
	}
}

// roundTrip fails unless the object is encoded, and comes back equal.
func roundTrip(t *testing.T, e *Encoder, obj runtime.Object) *Object {
	t.Helper()
	encoded := e.Encode(obj)
	if encoded == nil {
		t.Fatalf("a %T is not encoded, because %s", obj, e.WhyNot())
	}
	expectEqual(t, obj, encoded.Decode())
	metadata := obj.(metav1.Object)
	expectEqual(t, metadata.GetNamespace(), encoded.Namespace())
	expectEqual(t, labels.Set(metadata.GetLabels()), encoded.Labels())
	for label, value := range metadata.GetLabels() {
		if !encoded.Has(label) || encoded.Get(label) != value || encoded.Has(label+"\x00other") {
			t.Fatalf("the label %q is %q, want %q", label, encoded.Get(label), value)
		}
	}
	return encoded
}

// unchecked returns an encoder that does not look at its own results, which would hide a fault as a refusal.
func unchecked(example runtime.Object) *Encoder {
	e := NewEncoder(example)
	e.proofs.Store(enoughProofs)
	e.doubted.Store(false)
	return e
}

func fill(filler *randfill.Filler, obj runtime.Object) {
	filler.MaxDepth(14).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse([]string{"0", "100m", "1.5Gi", "-3e4", "123456789012345678901234567890", "0.0000000001"}[c.Intn(6)])
		},
		// Long random strings would not be worth encoding.
		func(s *string, c randfill.Continue) { *s = c.String(6) },
		func(raw *runtime.RawExtension, c randfill.Continue) { c.Fill(&raw.Raw) },
		func(v *intstr.IntOrString, c randfill.Continue) { c.FillNoCustom(v) },
		func(at *time.Time, c randfill.Continue) {
			local := time.Unix(c.Int63n(1<<34)-1<<33, c.Int63n(2)*c.Int63n(1e9))
			*at = []time.Time{{}, local, local.UTC()}[c.Intn(3)]
		},
	).Fill(obj)
}

func TestEveryBuiltInKindDecodesEqual(t *testing.T) {
	compared := 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		example := reflect.New(goType).Interface().(runtime.Object)
		if _, ok := example.(metav1.Object); !ok {
			continue
		}
		compared++
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			e := unchecked(example)
			roundTrip(t, e, example)
			for seed := range 4 {
				obj := example.DeepCopyObject()
				fill(randfill.NewWithSeed(int64(seed)).NilChance(float64(seed%3)/4).NumElements(seed%2, 2), obj)
				obj.(metav1.Object).SetNamespace("one")
				obj.(metav1.Object).SetGenerateName([]string{"", "family-"}[seed/2%2])
				first := roundTrip(t, e, obj)
				obj.(metav1.Object).SetResourceVersion("a sibling")
				if sibling := roundTrip(t, e, obj); first.Identical(sibling) || !sibling.Identical(e.Encode(obj)) {
					t.Error("Identical does not tell a changed object from an unchanged one")
				}
			}
		})
	}
	if compared < 100 {
		t.Errorf("found only %d kinds", compared)
	}
}

// custom is an API type whose deep copy is the object itself, which is enough for a comparison.
type custom[T any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Spec T
}

func (c *custom[T]) DeepCopyObject() runtime.Object { return c }

func of[T any](spec T) runtime.Object { return &custom[T]{Spec: spec} }

type (
	name   string
	tree   struct{ Children map[name]*tree }
	parsed struct {
		raw   []byte
		parts []string
		value any
	}
	inner    struct{ Pointer *int }
	promoted struct{ inner }
)

func TestUnusualValuesDecodeEqual(t *testing.T) {
	for _, obj := range []runtime.Object{
		of([][]string{nil, {}, {""}}),
		of([]map[name]name{nil, {}, {"": ""}, {"b": "1", "a": "2"}}),
		of([][]byte{nil, {}, {0}}),
		of([]*bool{nil, new(false), new(true)}),
		of(new(new(int16(-2)))),
		of([]float32{0, -1.5, math.MaxFloat32}),
		of([]int64{math.MinInt64, -1, math.MaxInt64}),
		of([3][2]int8{{1, -1}, {}, {0, 127}}),
		of(map[int32][]time.Duration{-1: nil, 0: {}, 7: {time.Hour}}),
		of(map[[2]string]struct{}{{"a", "b"}: {}}),
		of([]struct{}{{}, {}}),
		of(&struct{}{}),
		of(map[string]json.RawMessage{"a": []byte("{}"), "b": nil}),
		of(tree{map[name]*tree{"leaf": {}, "none": nil, "branch": {map[name]*tree{}}}}),
		of(parsed{[]byte("a/b"), []string{"a", "b"}, 1.5}),
		of(promoted{inner{new(1)}}),
		of([]unique.Handle[string]{{}, unique.Make(""), unique.Make("text")}),
		of([]time.Time{{}, time.Time{}.Local(), time.Unix(1, 999_999_999), time.Unix(-1, 1).UTC()}),
		of([]any{nil, true, false, "", int64(-1), 0.0, 1.0, map[string]any(nil), map[string]any{}, []any(nil), []any{}, []any{map[string]any{"": nil}}}),
		of([]string{strings.Repeat("a", chunkSize-1), "bb", strings.Repeat("cd", chunkSize), "\xff\x00"}),
		&unstructured.Unstructured{},
		&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"namespace": "n", "labels": map[string]any{"a": "", "b": "c"}}}},
		&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"labels": map[string]any{"a": int64(1)}}}},
	} {
		roundTrip(t, unchecked(obj), obj)
		roundTrip(t, NewEncoder(obj), obj)
	}
}

// attached has state of the program's that a transform puts in every object, and that a deep copy may share.
type attached struct {
	Shared *struct {
		sync.Mutex
		Seen map[string]int
	} `json:"-"`
}

func TestWhatCannotBeProvedOrGainsLittleIsDeclined(t *testing.T) {
	cycle := &tree{}
	cycle.Children = map[name]*tree{"a": cycle, "b": cycle}
	noise := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	for _, c := range []struct {
		obj    runtime.Object
		stops  bool
		reason string
	}{
		{of(&apipb.Api{}), true, ".Spec.state"},
		{of(regexp.MustCompile("a")), true, "unexported pointer"},
		{of(attached{}), true, `.Spec.Shared is a pointer with the tag json:"-"`},
		{of[func()](nil), true, ".Spec is a func"},
		{of(map[*int]bool{}), true, "pointer"},
		{&metav1.Status{}, true, "metadata"},
		{of(time.Now()), false, "monotonic"},
		{of(time.Unix(1, 0).In(time.FixedZone("", 60))), false, "zone"},
		{of[any](1), false, "a int in an interface"},
		{of(runtime.RawExtension{Object: &corev1.Pod{}}), false, "*v1.Pod"},
		{of(cycle), false, "too deeply"},
		{of(strings.Repeat("text", 1000)), false, "mostly text"},
		{&forgetful{custom[string]{Spec: "lost"}}, false, "DeepCopyObject"},
		{of(noise), false, "halve"},
	} {
		e := NewEncoder(c.obj)
		// The first object is its own base.
		first := e.Encode(reflect.New(reflect.TypeOf(c.obj).Elem()).Interface())
		if e.proofs.Store(0); e.Encode(c.obj) != nil || e.Encodes() == c.stops || (first == nil) != c.stops || !strings.Contains(e.WhyNot(), c.reason) {
			t.Errorf("%T: encodes: %t, and the reason is %q; want it declined for %q", c.obj, e.Encodes(), e.WhyNot(), c.reason)
		}
	}
	pods := NewEncoder(&corev1.Pod{})
	for _, other := range []any{&corev1.Node{}, (*corev1.Pod)(nil), "text", nil} {
		if pods.Encode(other) != nil || !strings.Contains(pods.WhyNot(), fmt.Sprintf("%T", other)) {
			t.Errorf("a %T is encoded, or the reason is %q", other, pods.WhyNot())
		}
	}
}

// scribble overwrites all that an object points to.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			scribble(v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				scribble(value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		v.Clear()
	default:
		v.SetZero()
	}
}

func TestNoEditReachesAnEncodedObject(t *testing.T) {
	e, pod := unchecked(&corev1.Pod{}), &corev1.Pod{}
	fill(randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1), pod)
	want, given := pod.DeepCopy(), pod.DeepCopy()
	kept := roundTrip(t, e, given)
	scribble(reflect.ValueOf(given))

	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for range 10 {
				earlier, into := kept.Decode(), &corev1.Pod{Status: corev1.PodStatus{Reason: "stale"}}
				if !e.Encode(pod).DecodeInto(into) || kept.DecodeInto(&corev1.Node{}) || !reflect.DeepEqual(into, want) {
					t.Error("DecodeInto gives another object, or takes another type")
				}
				if scribble(reflect.ValueOf(into)); !reflect.DeepEqual(earlier, want) {
					t.Error("an edit has reached another reader's object")
				}
				scribble(reflect.ValueOf(earlier))
			}
		})
	}
	readers.Wait()
	expectEqual(t, want, kept.Decode())
}

// FuzzPod takes two Pods of one family through the format at rest.
func FuzzPod(f *testing.F) {
	f.Add([]byte("a first Pod, which becomes the base of its family"), []byte("a later Pod, which is packed against that base"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		e := unchecked(&corev1.Pod{})
		for _, data := range [][]byte{first, second, append(first[:len(first):len(first)], second...)} {
			pod := &corev1.Pod{}
			fill(randfill.NewFromGoFuzz(data).NumElements(0, 2), pod)
			pod.Namespace, pod.GenerateName = "one", "family-"
			if _, err := e.encode(pod); !errors.Is(err, errMostlyText) && !errors.Is(err, errPacksBadly) {
				roundTrip(t, e, pod)
			}
		}
	})
}

// FuzzUnstructured takes any JSON through the format at rest.
func FuzzUnstructured(f *testing.F) {
	f.Add([]byte(`{"kind":"A","metadata":{"generateName":"a","labels":{"a":"b"}},"spec":[1,1.5,null,true,{},[],""]}`), []byte(`{"kind":"A","metadata":{"generateName":"a"}}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		e := unchecked(&unstructured.Unstructured{})
		for _, data := range [][]byte{first, second} {
			obj := &unstructured.Unstructured{}
			if obj.UnmarshalJSON(data) == nil && e.Encode(obj) != nil {
				roundTrip(t, e, obj)
			}
		}
	})
}
