package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var shapesVersion = schema.GroupVersion{Group: "shapes.example", Version: "v1"}

// holder is a kind whose spec has any Go type.
type holder[T any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              T `json:"spec"`
}

type holderList[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []holder[T] `json:"items"`
}

func (h *holder[T]) DeepCopyObject() runtime.Object     { return new(*h) }
func (h *holderList[T]) DeepCopyObject() runtime.Object { return new(*h) }

type (
	word   string
	octet  byte
	labels map[string]string
	link   *pair

	pair struct {
		A int32  `json:"a"`
		B string `json:"b,omitempty"`
	}
	// Other is exported so that it can be embedded by pointer.
	Other struct {
		A string `json:"a"`
		C []int  `json:"c"`
	}
	// Embedded side by side, each one's A cancels the other's.
	left  struct{ A, B int32 }
	right struct{ A string }

	tree struct {
		A *tree           `json:"a"`
		B map[string]tree `json:"b"`
		C []tree          `json:"c"`
	}

	// keeper holds on to its argument, as it should not.
	keeper     struct{ Kept []byte }
	textKeeper struct{ Kept []byte }
	// tally shows how often it was called, and with what.
	tally []string
	shout string
	picky struct{}
)

func (k *keeper) UnmarshalJSON(data []byte) error     { k.Kept = data; return nil }
func (k *textKeeper) UnmarshalText(text []byte) error { k.Kept = text; return nil }
func (t *tally) UnmarshalJSON(data []byte) error      { *t = append(*t, string(data)); return nil }

func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(strings.ToUpper(string(text)))
	return nil
}

func (*picky) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return errors.New("refusing " + string(data))
	}
	return nil
}

type shapeCase struct{ object, list runtime.Object }

func of[T any]() shapeCase { return shapeCase{&holder[T]{}, &holderList[T]{}} }

// shapeCases has a type for each rule of encoding/json, and for what APIs do with it.
var shapeCases = []shapeCase{
	of[bool](), of[string](), of[word](), of[int](), of[int8](), of[int16](), of[int32](), of[int64](),
	of[uint](), of[uint8](), of[uint16](), of[uint32](), of[uint64](), of[uintptr](), of[float32](), of[float64](),
	of[*bool](), of[*string](), of[**int64](), of[link](), of[any](), of[*any](), of[fmt.Stringer](), of[func()](), of[complex128](),
	of[[]byte](), of[[]octet](), of[*[]byte](), of[[][]byte](), of[[2]byte](), of[[2]int](),
	of[[]string](), of[[]int32](), of[[]*int32](), of[[]any](), of[[]pair](), of[[]*pair](), of[[][]int](), of[[]struct{}](),
	of[map[string]string](), of[labels](), of[map[word]word](), of[map[string]any](), of[map[string][]byte](), of[map[string]pair](),
	of[map[string]*pair](), of[map[string][]int](), of[map[string]struct{}](), of[map[int]string](), of[map[shout]int](), of[map[string]map[string]int](),
	of[pair](), of[*pair](), of[tree](), of[struct{}](),
	of[metav1.Time](), of[*metav1.Time](), of[[]metav1.Time](), of[metav1.MicroTime](), of[metav1.Duration](), of[*metav1.FieldsV1](),
	of[resource.Quantity](), of[*resource.Quantity](), of[corev1.ResourceList](), of[intstr.IntOrString](), of[*intstr.IntOrString](),
	of[runtime.RawExtension](), of[*runtime.RawExtension](), of[[]runtime.RawExtension](), of[metav1.ObjectMeta](),
	of[json.RawMessage](), of[json.Number](), of[time.Time](), of[time.Duration](), of[net.IP](),
	of[keeper](), of[*keeper](), of[map[string]keeper](), of[textKeeper](), of[*textKeeper](), of[tally](), of[[]tally](), of[shout](), of[picky](),
	of[struct{ keeper }](), of[*struct{ keeper }](), of[struct{ metav1.Time }](), of[[]struct{ textKeeper }](),
	of[struct{ A, B int }](),
	of[[]resource.Quantity](), of[map[string]*resource.Quantity](), of[map[int]*resource.Quantity](), of[*[1]resource.Quantity](),
	of[[]map[int][]int](), of[*[1][]int](), of[[]keeper](), of[*tally](),
	of[*struct {
		A int64 `json:"a,string"`
		C []int `json:"c"`
	}](),
	of[struct {
		A int `json:"-"`
		B int `json:"-,"` //nolint:staticcheck // The field is named "-".
		c int
	}](),
	of[struct {
		A int64   `json:"a,string"`
		B *bool   `json:"b,string"`
		C string  `json:"c,omitempty,string"`
		D float64 `json:"d,string"`
	}](),
	of[struct {
		A []int `json:"c,string"` //nolint:staticcheck // The option must be ignored.
		B pair  `json:"b,string"` //nolint:staticcheck // As above.
	}](),
	of[struct{ pair }](), of[struct{ *pair }](), of[struct{ *Other }](), of[struct{ word }](),
	of[struct {
		pair `json:",inline"`
		C    []int `json:"c"`
	}](),
	of[struct {
		Named pair `json:",inline"`
	}](),
	of[struct {
		Rest map[string]any `json:",inline"`
	}](),
	of[struct {
		Rest map[string]any `json:",embed"` //nolint:staticcheck // Only JSON v2 knows the option.
	}](),
	of[struct {
		pair `json:"b"`
	}](),
	of[struct {
		*Other `json:"b"`
	}](),
	of[struct {
		left
		right
	}](),
	of[struct {
		Other
		A bool `json:"a"`
	}](),
	of[struct {
		A int
		B int `json:"A"`
	}](),
	of[struct {
		A int `json:"a b"`
		B int `json:"'b'"`           // An invalid name falls back to the field's.
		C int `json:"c,case:ignore"` // Only JSON v2 knows the option.
		D int `json:"é"`
	}](),
}

func shapeKind(n int) schema.GroupVersionKind { return shapesVersion.WithKind(fmt.Sprint("Shape", n)) }

func addShapes(s *runtime.Scheme) {
	metav1.AddToGroupVersion(s, shapesVersion)
	for n, shape := range shapeCases {
		s.AddKnownTypeWithName(shapeKind(n), shape.object)
		s.AddKnownTypeWithName(shapesVersion.WithKind(shapeKind(n).Kind+"List"), shape.list)
	}
}

// jsonValues are tried on every shape.
var jsonValues = []string{
	`null`, `true`, `false`, `0`, `-0`, `1`, `-1`, `1.0`, `1.5`, `1e2`, `1E-2`, `-0.0`, `127`, `128`, `-129`, `256`, `65536`, `2147483648`, `4294967296`,
	`9007199254740993`, `999999999999999999`, `9223372036854775807`, `9223372036854775808`, `-9223372036854775808`, `-9223372036854775809`,
	`18446744073709551615`, `18446744073709551616`, `3.5e38`, `1e999`, `1e-999`, `16777217.000000001`,
	`""`, `"a"`, `"null"`, `"1"`, `"true"`, `" 1 "`, `"100m"`, `"1.5Gi"`, `"1e3"`, `"123456789012345678901234567890"`, `"\u0031"`, `"1h30m"`, `"10.0.0.1"`,
	`"aGk="`, `"aGk"`, `"aG\nk="`, `"aGl="`, `"a\/8="`, `"\"\\\/\b\f\n\r\t"`, `"é世😀"`, `"\u00e9\u0000\ud83d\ude00"`,
	`"\ud83d"`, `"\ude00\ud83dx"`, `"\ud83d\u0041"`, `"\ud83d\ud83d\ude00"`, "\"a\xffb\xc0\x80\xed\xa0\x80\xe4\xb8\"", "\"\x7f\xff\\n\"", `"` + strings.Repeat(`long\\`, 40) + `"`,
	`"2024-02-29T23:59:59Z"`, `"2023-02-29T00:00:00Z"`, `"2024-01-01T24:00:00Z"`, `"2024-01-01T00:00:60Z"`, `"0001-01-01T00:00:00Z"`, `"0000-01-01T00:00:00Z"`,
	`"2024-01-01T01:02:03.456789+05:30"`, `"2024-01-01T1:02:03,5Z"`, `"2024-01-01t01:02:03z"`, `"2024-01-01T01:02:03\u005a"`,
	`[]`, `[ ]`, `[null]`, `[1]`, `[1, 2 ,3]`, `[300]`, `["a",null,"aGk="]`, `[[],[1],null]`, `[{"a":1},{"b":"x"},null]`, `[{"b":"y"}]`, `[1,"a",1.5,true,{}]`,
	`{}`, `{ }`, `{"a":1}`, `{ "a" : 1 , "b" : "x" }`, `{"A":1,"B":2}`, `{"a":1,"A":2}`, `{"\u0061":1}`, `{"a":null,"b":null,"c":null}`, `{"a":"x"}`, `{"b":"aGk="}`,
	`{"a":1,"a":2}`, `{"a":1,"a":null}`, `{"a":"1","a":"2"}`, `{"a":{"a":1},"a":{"b":"x"}}`, `{"c":[1,2],"c":[null]}`, `{"c":[1,2],"c":[3],"c":[null,null]}`,
	`{"a":"12","b":"true","c":"\"x\"","d":"1.5"}`, `{"a":"+1"}`, `{"a":"null"}`, `{"d":"0x1p2"}`, `{"b":{"a":1}}`, `{"b":{"a":"x"}}`, `{"a":{"c":[{"b":{"k":{}}}]}}`,
	`{"1":"x","-":2}`, `{"-":2,"a b":3,"é":4,"'b'":5,"C":6}`, `{"1":"x"}`, `{"1":"1Gi"}`, `["1Gi"]`, `[[1,2,3]]`, `[{"1":[1,2,3]}]`, `{"c":[1,2,3]}`, `{"":""}`, "{\"\xff\":\"x\",\"\xfe\":\"y\"}", `{"Named":{"a":1},"Rest":{"a":1},"word":"w","Kept":"aGk="}`,
	`{"unknown":{"x":[1e999,"}",{}]},"a":1}`, `{"cpu":"1","memory":2,"none":null}`, `{"name":"n","managedFields":[{"manager":"m"}]}`,
	// None of these is JSON.
	`01`, `1.`, `-`, `+1`, `.5`, `1e`, `nul`, `nulll`, `True`, "\"\n\"", `"\x"`, `"\u12g4"`, `"\'"`, `[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a"}`, `{a:1}`, `{"a":1 "b":2}`, `{"z":[}]}`, `{"z":tru}`, "{\"z\":\"\t\"}",
}

// jsonReplies wraps an object's members as a list, and as a watch.
func jsonReplies(kind schema.GroupVersionKind, members string) (listed, watched []byte) {
	object := fmt.Sprintf(`{"kind":%q,"apiVersion":%q,%s}`, kind.Kind, kind.GroupVersion(), members)
	return fmt.Appendf(nil, `{"kind":"%sList","apiVersion":%q,"metadata":{"resourceVersion":"7"},"items":[%s]}`, kind.Kind, kind.GroupVersion(), object),
		fmt.Appendf(nil, `{"type":"ADDED","object":%s}`+"\n", object)
}

func (s subject) agreeOnMembers(t testing.TB, kind schema.GroupVersionKind, members string) {
	t.Helper()
	listed, watched := jsonReplies(kind, members)
	s.agreeOnList(t, asJSON, listed)
	s.agreeOnWatch(t, asJSON, watched)
}

// agreeOnItem is a quicker agreeOnList, with the function that client-go ends up calling.
func agreeOnItem(t testing.TB, r *objectDecoder, item string) {
	t.Helper()
	want := r.kind.New()
	wantErr := utiljson.Unmarshal([]byte(item), want)
	var got outcome
	if err := got.take("", Frame{decoder: r, role: roleItem, data: []byte(item)}); (err == nil) != (wantErr == nil) {
		t.Fatalf("%q as %T:\nour error: %v\nclient-go's: %v", item, want, err, wantErr)
	} else if err == nil {
		same(t, fmt.Sprintf("%q as %T", item, want), want, got.Events[0].Object)
	}
}

func TestEveryValueInEveryShape(t *testing.T) {
	for n, shape := range shapeCases {
		t.Run(printable(reflect.TypeOf(shape.object).Elem().Field(2).Type.String()), func(t *testing.T) {
			t.Parallel()
			s := typed(shapeKind(n), Options{})
			r := must(s.newObjectDecoder(asJSON))
			var accepted []string
			for _, value := range jsonValues {
				item := `{"spec":` + value + `}`
				agreeOnItem(t, r, item)
				if utiljson.Unmarshal([]byte(item), s.kind.New()) == nil {
					accepted = append(accepted, value)
				}
			}
			// A repeated key merges into what the first left, in ways that differ by type.
			for i, value := range accepted {
				for _, second := range []string{"null", accepted[(i+1)%len(accepted)], accepted[i/2]} {
					agreeOnItem(t, r, `{"spec":`+value+`,"spec":`+second+`}`)
				}
			}
			s.agreeOnMembers(t, shapeKind(n), `"spec":`+accepted[len(accepted)-1])
		})
	}
}

func TestEveryValueUnstructured(t *testing.T) {
	for _, value := range jsonValues {
		untyped(Options{}).agreeOnMembers(t, podKind, `"spec":`+value)
		untyped(Options{DropManagedFields: true}).agreeOnMembers(t, podKind, `"metadata":`+value)
		partial(Options{}).agreeOnMembers(t, partialKind, `"spec":`+value)
	}
}

func TestDeepNesting(t *testing.T) {
	for _, depth := range []int{500, 9_000, 10_001, 1_000_000} {
		nested := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		typed(podKind, Options{}).agreeOnMembers(t, podKind, `"unknown":`+nested)
		untyped(Options{}).agreeOnMembers(t, podKind, `"spec":`+nested)
	}
}

func TestDropManagedFieldsLeavesNestedOnes(t *testing.T) {
	const metadata = `{"name":"a","managedFields":[{"manager":"m"}]}`
	kind := corev1.SchemeGroupVersion.WithKind("PodTemplate")
	for _, s := range []subject{typed(kind, Options{DropManagedFields: true}), untyped(Options{DropManagedFields: true})} {
		listed, _ := jsonReplies(kind, `"metadata":`+metadata+`,"template":{"metadata":`+metadata+`}`)
		object := s.agreeOnList(t, asJSON, listed).Events[0].Object
		if text := string(encode(asJSON, object)); strings.Count(text, "managedFields") != 1 || object.(metav1.Object).GetManagedFields() != nil {
			t.Errorf("%s: got %s, want managedFields in the template only", s.name, text)
		}
	}
}
