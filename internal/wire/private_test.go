package wire

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// hazards returns the paths at which two objects share a slice with spare capacity, or a
// Quantity whose methods can be called in place. Both are written to by code that only reads.
func hazards(a, b reflect.Value, path string, shared bool) (paths []string) {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return nil
	}
	switch a.Kind() {
	case reflect.Pointer:
		return hazards(a.Elem(), b.Elem(), path, a.Pointer() == b.Pointer())
	case reflect.Interface:
		return hazards(a.Elem(), b.Elem(), path, false)
	case reflect.Struct:
		if a.Type() == reflect.TypeFor[resource.Quantity]() {
			if shared {
				return []string{path + " is a shared Quantity"}
			}
			return nil
		}
		for i := range a.NumField() {
			if field := a.Type().Field(i); field.Type.String() != "*time.Location" {
				paths = append(paths, hazards(a.Field(i), b.Field(i), path+"."+field.Name, shared)...)
			}
		}
	case reflect.Array, reflect.Slice:
		if a.Kind() == reflect.Slice {
			if shared = a.Pointer() == b.Pointer(); shared && a.Cap() > a.Len() {
				paths = append(paths, path+" is shared, and has spare capacity")
			}
		}
		for i := range min(a.Len(), b.Len()) {
			paths = append(paths, hazards(a.Index(i), b.Index(i), path, shared)...)
		}
	case reflect.Map:
		for key, value := range a.Seq2() {
			paths = append(paths, hazards(value, b.MapIndex(key), fmt.Sprintf("%s[%v]", path, key), false)...)
		}
	default:
	}
	return paths
}

// expectSafeSharing checks each object against the one before it.
func expectSafeSharing(t testing.TB, events []watch.Event) {
	t.Helper()
	for i := 1; i < len(events); i++ {
		if found := hazards(reflect.ValueOf(events[i-1].Object), reflect.ValueOf(events[i].Object), "", false); len(found) > 0 {
			t.Fatalf("%T: %s", events[i].Object, strings.Join(found, "; "))
		}
	}
}

func TestWorkersCompareTheQuantitiesOfTheirOwnPods(t *testing.T) {
	pods := []runtime.Object{replica(1, 1), replica(1, 2)}
	for _, pod := range pods {
		pod.(*corev1.Pod).Spec.Volumes = []corev1.Volume{
			{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("1Gi"))}}},
			{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}},
		}
	}
	eachWay(t, Options{Share: ShareParts}, func(t *testing.T, objects []runtime.Object) {
		if _, ok := objects[0].(*corev1.Pod); !ok {
			return
		}
		var workers sync.WaitGroup
		for _, object := range objects {
			workers.Go(func() {
				// A fraction makes Cmp convert its receiver.
				if limit := object.(*corev1.Pod).Spec.Volumes[0].EmptyDir.SizeLimit; limit.Cmp(resource.MustParse("0.5Gi")) <= 0 || limit.String() != "1Gi" {
					t.Errorf("the limit is %v", limit)
				}
			})
		}
		workers.Wait()
		same(t, "what is shared",
			[]string{".objectmeta.labels", ".objectmeta.managedfields", ".spec.containers", ".spec.priority", ".spec.volumes.volumesource.secret"},
			common(t, reflect.ValueOf(objects[0]), reflect.ValueOf(objects[1]), ""))
	}, pods...)
}

func TestNoKindSharesWhatReadersWriteTo(t *testing.T) {
	eachEncoding(t, func(t *testing.T, mediaType string) {
		for i, kind := range apiKinds() {
			s := typed(kind, Options{Share: ShareParts})
			full := randomObjects(int64(i), s.kind.New)[3]
			if _, ok := full.(protoObject); ok || mediaType == asJSON {
				listed, _ := replies(mediaType, kind, s.kind.NewList(), full, full)
				expectSafeSharing(t, s.list(mediaType, &pieces{listed, len(listed)}).Events)
			}
		}
	})
}

func TestAQuantityThatWasNotSentIsNotShared(t *testing.T) {
	const item = `{"spec":{"containers":[{"env":[{"valueFrom":{"resourceFieldRef":{"resource":"limits.cpu"}}}]}]}}`
	listed := []byte(`{"kind":"PodList","apiVersion":"v1","items":[` + item + `,` + item + `]}`)
	expectSafeSharing(t, typed(podKind, Options{Share: ShareParts}).agreeOnList(t, asJSON, listed).Events)
}

func TestNoShapeSharesWhatReadersWriteTo(t *testing.T) {
	for n := range shapeCases {
		r := must(typed(shapeKind(n), Options{Share: ShareParts}).newObjectDecoder(asJSON))
		for _, value := range jsonValues {
			var got outcome
			for range 2 {
				_ = got.take("", Frame{decoder: r, role: roleItem, data: []byte(`{"spec":` + value + `}`)}) // Most values do not fit.
			}
			expectSafeSharing(t, got.Events)
		}
	}
}

func TestSlicesThatAnUnmarshalFilledAreSharedWithNoSpareCapacity(t *testing.T) {
	for _, fields := range []string{entry(2, entry(1, "a"), entry(1, "b"), entry(1, "c")), entry(3, "one"), entry(4, "a"), entry(5, "untagged")} {
		s := typed(shapesVersion.WithKind("Group"), Options{Share: ShareParts})
		listed, watched := protoReplies(s, 2, entry(6, fields), entry(6, fields))
		s.agreeOnAll(t, asProtobuf, 2, listed, watched)
		expectSafeSharing(t, s.agreeOnList(t, asProtobuf, listed).Events)
	}
}
