package compact

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// forgetful has a deep copy that leaves a field out.
type forgetful struct{ custom[string] }

func (*forgetful) DeepCopyObject() runtime.Object { return &forgetful{} }

func TestAHandWrittenDeepCopyIsCheckedForEveryObject(t *testing.T) {
	e, differing := NewEncoder(&forgetful{}), &forgetful{custom[string]{Spec: "lost"}}
	for n := range 2 * enoughProofs {
		for range 2 * enoughProofs {
			roundTrip(t, e, &forgetful{})
		}
		if e.Encode(differing) != nil {
			t.Fatalf("in round %d, an object is encoded although its deep copy differs", n)
		}
	}
}

func TestEveryObjectIsCheckedOnceADeepCopyHasDiffered(t *testing.T) {
	e, differing := NewEncoder(&forgetful{}), &forgetful{custom[string]{Spec: "lost"}}
	e.doubted.Store(false) // As if a generator had written the method.
	for n := range 2 * enoughProofs {
		if e.Encode(differing) != nil {
			t.Fatalf("after %d others, an object is encoded although its deep copy differs", n)
		}
		roundTrip(t, e, &forgetful{})
	}
}

type (
	copiedByValue   []string
	copiedByPointer struct{}
)

func (copiedByValue) DeepCopy() copiedByValue          { return nil }
func (*copiedByPointer) DeepCopyInto(*copiedByPointer) {}

func TestAHandWrittenDeepCopyIsFoundAtAnyDepth(t *testing.T) {
	for _, value := range []any{
		forgetful{},
		struct{ Spec map[string][]copiedByValue }{},
		struct{ Spec [1]*copiedByPointer }{},
	} {
		if !hasHandWrittenCopy(reflect.TypeOf(value), sets.Set[reflect.Type]{}) {
			t.Errorf("a %T is taken to have generated copies only", value)
		}
	}
}

// To check every object would cost about as much as to encode it.
func TestGeneratedDeepCopiesAreTrusted(t *testing.T) {
	examples := []runtime.Object{&corev1.Pod{}, &gardenv1.Cactus{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}}
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		examples = append(examples, reflect.New(goType).Interface().(runtime.Object))
	}
	for _, example := range examples {
		if NewEncoder(example).doubted.Load() {
			t.Errorf("every %T is checked", example)
		}
	}
}
