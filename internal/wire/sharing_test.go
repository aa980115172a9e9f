package wire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"unique"
	"weak"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// replica returns a Pod that has all but its name in common with the others of its workload.
func replica(workload, n int) *corev1.Pod {
	app := fmt.Sprint("app-", workload)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: fmt.Sprintf("app-%06d-%d", workload, n), UID: "uid", ResourceVersion: "7", Labels: map[string]string{"app": app},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: metav1.NewFieldsV1(`{"f:` + app + `":{}}`)}},
		},
		Spec: corev1.PodSpec{NodeName: "node", Priority: new(int32(workload)), Containers: []corev1.Container{{
			Name: "main", Image: app, Args: []string{"a", "b", "c", "d", "e"},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("1")}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

// eachWay calls test with the objects that come of listing, and of watching, some Pods.
func eachWay(t *testing.T, options Options, test func(*testing.T, []runtime.Object), pods ...runtime.Object) {
	for _, way := range []struct {
		subject   func() subject
		mediaType string
	}{
		{func() subject { return typed(podKind, options) }, asProtobuf},
		{func() subject { return typed(podKind, options) }, asJSON},
		{func() subject { return untyped(options) }, asJSON},
	} {
		listed, watched := replies(way.mediaType, podKind, &corev1.PodList{}, pods...)
		t.Run(way.subject().name+"/"+way.mediaType, func(t *testing.T) {
			for _, got := range []outcome{way.subject().agreeOnList(t, way.mediaType, listed), way.subject().agreeOnWatch(t, way.mediaType, watched)} {
				var objects []runtime.Object
				for _, event := range got.Events {
					objects = append(objects, event.Object)
				}
				test(t, objects)
			}
		})
	}
}

// common returns the outermost paths at which two objects have the same memory, strings aside.
func common(t *testing.T, a, b reflect.Value, path string) (paths []string) {
	switch kind := a.Kind(); {
	case !a.IsValid() || !b.IsValid() || a.IsZero() || a.Type() != b.Type():
	case a.Type() == reflect.TypeFor[unique.Handle[string]]():
	case (kind == reflect.Pointer || kind == reflect.Map || (kind == reflect.Slice && a.Len() > 0)) && a.Pointer() == b.Pointer():
		if kind == reflect.Slice && a.Cap() > a.Len() {
			t.Errorf("%s is shared, and has spare capacity", path)
		}
		return []string{strings.TrimPrefix(strings.ToLower(path), ".object.")}
	case kind == reflect.Pointer, kind == reflect.Interface:
		return common(t, a.Elem(), b.Elem(), path)
	case kind == reflect.Struct:
		for i := range a.NumField() {
			paths = append(paths, common(t, a.Field(i), b.Field(i), path+"."+a.Type().Field(i).Name)...)
		}
	case kind == reflect.Slice:
		for i := range min(a.Len(), b.Len()) {
			paths = append(paths, common(t, a.Index(i), b.Index(i), path)...)
		}
	case kind == reflect.Map:
		for key, value := range a.Seq2() {
			paths = append(paths, common(t, value, b.MapIndex(key), path+"."+key.String())...)
		}
	}
	slices.Sort(paths)
	return paths
}

func TestWhatObjectsShare(t *testing.T) {
	// From apimachinery v0.38 a FieldsV1 holds an interned string, and has no bytes to share.
	var managedFields []string
	if _, hasBytes := reflect.TypeFor[metav1.FieldsV1]().FieldByName("Raw"); hasBytes {
		managedFields = []string{".objectmeta.managedfields.fieldsv1.raw"}
	}
	for share, want := range map[Sharing][2][]string{
		ShareStrings:       {},
		ShareManagedFields: {managedFields},
		ShareParts: {
			{".objectmeta.labels", ".objectmeta.managedfields", ".spec.containers", ".spec.priority"},
			{"metadata.labels", "metadata.managedfields", "spec", "status"},
		},
	} {
		eachWay(t, Options{Share: share}, func(t *testing.T, objects []runtime.Object) {
			_, isUntyped := objects[0].(*unstructured.Unstructured)
			same(t, fmt.Sprint("what is shared at level ", share), want[oneIf(isUntyped)], common(t, reflect.ValueOf(objects[0]), reflect.ValueOf(objects[1]), ""))
		}, replica(1, 1), replica(1, 2))
	}
}

func TestAnObjectThatComesTwiceHasItsOwnMetadata(t *testing.T) {
	eachWay(t, Options{Share: ShareParts}, func(t *testing.T, objects []runtime.Object) {
		if objects[0].(metav1.Object).SetName("other"); objects[1].(metav1.Object).GetName() == "other" {
			t.Error("both were renamed")
		}
	}, replica(1, 1), replica(1, 1))
}

func TestARepeatedKeyWritesToNothingShared(t *testing.T) {
	const first = `{"metadata":{"labels":{"a":"b"},"managedFields":[{"fieldsV1":{"f:aaaa":{}}}]},"spec":{"priority":1,"containers":[{"name":"a"}]}`
	for _, repeated := range []string{
		`"metadata":{"labels":{"c":"d"}}`, `"metadata":{"managedFields":[{"fieldsV1":{"f:b":{}}}]}`, `"spec":{"priority":2}`, `"spec":{"containers":[{"name":"b"}]}`,
	} {
		for _, share := range []Sharing{ShareManagedFields, ShareParts} {
			body := `{"kind":"PodList","apiVersion":"v1","items":[` + first + `},` + first + `,` + repeated + `},` + first + `}]}`
			if got := typed(podKind, Options{Share: share}).agreeOnList(t, asJSON, []byte(body)); len(got.Events) != 3 {
				t.Errorf("%s: %v", repeated, got.err)
			}
		}
	}
}

// Generated code cuts a field's number to 32 bits, and so merges such an entry into a known field.
func TestAnOverlongFieldNumberWritesToNothingShared(t *testing.T) {
	const metadata, labels = 1, 11
	plain := protowire.AppendString(protowire.AppendTag(nil, labels, protowire.BytesType), "\x0a\x01a\x12\x01b")
	overlong := protowire.AppendString(protowire.AppendVarint(nil, (1<<32+labels)<<3|uint64(protowire.BytesType)), "\x0a\x01c\x12\x01d")
	r := must(typed(podKind, Options{Share: ShareParts}).newObjectDecoder(asProtobuf))
	for _, entries := range [][]byte{plain, slices.Concat(plain, overlong), plain} {
		data, want := protowire.AppendBytes(protowire.AppendTag(nil, metadata, protowire.BytesType), entries), &corev1.Pod{}
		must(0, want.Unmarshal(data))
		same(t, "the Pod", want, must(r.decodeProto(data, roleItem)).(*corev1.Pod))
	}
}

// copiesOfLabels returns how many label maps the Pods of a list have between them.
func copiesOfLabels(s subject, pods []runtime.Object) int {
	listed, _ := replies(asProtobuf, podKind, &corev1.PodList{}, pods...)
	copies := sets.Set[uintptr]{}
	events := s.list(asProtobuf, bytes.NewReader(listed)).Events
	for _, event := range events {
		copies.Insert(reflect.ValueOf(event.Object.(*corev1.Pod).Labels).Pointer())
	}
	return len(copies)
}

func TestSiblingsShareInAnUnsortedListAndInLaterUpdates(t *testing.T) {
	const workloads = 2000
	var pods []runtime.Object
	for n := range 2 * workloads {
		pods = append(pods, replica(n/2, n))
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(pods), reflect.Swapper(pods))
	table := NewTable(func() int { return len(pods) })
	s := typed(podKind, Options{Share: ShareParts, Table: table})
	for _, what := range []string{"the list", "a second one"} {
		if copies := copiesOfLabels(s, pods); copies > workloads*11/10 {
			t.Errorf("%s has %d label maps for %d workloads", what, copies, workloads)
		}
		if slots := len(table.parts.recent.slots); slots > 4*enoughRecent {
			t.Errorf("after %s the table has %d slots", what, slots)
		}
	}
}

func TestTheTableForgetsWhatHasGone(t *testing.T) {
	table := NewTable(func() int { return 10 })
	s := typed(podKind, Options{Share: ShareParts, Table: table})
	for round := range 20 {
		var watched []byte
		for n := range 200 {
			pod := replica(100*round+n/2, n)
			pod.SetGroupVersionKind(podKind)
			watched = append(watched, event(asProtobuf, watch.Modified, encode(asProtobuf, pod))...)
		}
		must(0, s.watch(asProtobuf, bytes.NewReader(watched)).err)
	}
	// Each workload has four parts, and a map ages after 160 workloads.
	if parts := table.parts.repeated.used; parts == 0 || parts > 2*4*170 {
		t.Errorf("after 2,000 workloads the table has %d parts", parts)
	}
}

func TestATableLetsGoOfACacheThatHasShrunk(t *testing.T) {
	table := NewTable(nil)
	copiesOfLabels(typed(podKind, Options{Share: ShareParts, Table: table}), []runtime.Object{replica(1, 1), replica(1, 2)})
	for _, step := range []struct {
		stored int
		keeps  bool
	}{{1000, true}, {600, true}, {400, false}} {
		if table.Fit(step.stored); (table.parts.recent.used > 0) != step.keeps {
			t.Errorf("at %d objects it has %d parts", step.stored, table.parts.recent.used)
		}
	}
}

func TestAFewLargeObjectsAreNotKeptAlive(t *testing.T) {
	table := NewTable(func() int { return 1 })
	r := must(typed(podKind, Options{Share: ShareParts, Table: table}).newObjectDecoder(asProtobuf))
	var labels []weak.Pointer[byte]
	for n := range 64 {
		pod := replica(1, 1)
		pod.Labels["app"] = strings.Repeat("x", 1<<20) + fmt.Sprint(n/2)
		labels = append(labels, labelOf(must(r.decodeProto(must(pod.Marshal()), roleItem))))
	}
	if alive := countAlive(slices.Compact(labels)); alive > 10 {
		t.Errorf("%d versions of a megabyte are alive", alive)
	}
	goruntime.KeepAlive(table)
}

func TestThePartsOfBadObjectsAreNotKeptAlive(t *testing.T) {
	table := NewTable(func() int { return 1 })
	r := must(typed(podKind, Options{Share: ShareParts, Table: table}).newObjectDecoder(asJSON))
	for n := range 32 {
		bad := fmt.Appendf(nil, `{"metadata":{"annotations":{"large":"%s%d"}},"spec":1}`, strings.Repeat("x", 1<<20), n)
		if _, err := r.decodeJSON(bad, roleItem); err == nil {
			t.Fatal("it was decoded")
		}
	}
	alive := 0
	for _, slot := range table.parts.recent.slots {
		if slot.strong != nil {
			alive++
		}
	}
	if alive > 10 {
		t.Errorf("%d versions of a megabyte are alive", alive)
	}
}

func TestTheSwitchLeavesEverythingToClientGo(t *testing.T) {
	for value, stock := range map[string]bool{"true": true, "1": true, "on": true, "false": false} {
		t.Setenv(stockVariable, value)
		eachWay(t, Options{Share: ShareParts, Keep: must(ParseFields([]string{"metadata.labels"}))}, func(t *testing.T, objects []runtime.Object) {
			if shared := common(t, reflect.ValueOf(objects[0]), reflect.ValueOf(objects[1]), ""); (len(shared) == 0) != stock {
				t.Errorf("with %q, these are shared: %q", value, shared)
			}
		}, replica(1, 1), replica(1, 2))
	}
}

func TestReshareTakesOnlyWhatIsEqual(t *testing.T) {
	eachWay(t, Options{}, func(t *testing.T, objects []runtime.Object) {
		own := objects[0].DeepCopyObject()
		own.(metav1.Object).SetLabels(map[string]string{"app": "edited"})
		want := own.DeepCopyObject()
		Reshare(own, objects[0])
		same(t, "the object", want, own)
		shared := strings.Join(common(t, reflect.ValueOf(own), reflect.ValueOf(objects[0]), ""), " ")
		if !strings.Contains(shared, "spec.containers") || strings.Contains(shared, "labels") {
			t.Errorf("these are shared: %s", shared)
		}
	}, replica(1, 1))
}
