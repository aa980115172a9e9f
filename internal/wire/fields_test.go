package wire

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// randomFields returns a choice of a few paths that a type has.
func randomFields(seed int64, t reflect.Type) *Fields {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var paths []string
	for range 4 {
		var names []string
		for at := elementOf(t); len(names) == 0 || (random.IntN(5) > 0 && !unmarshalsItself(at)); {
			fields := jsonFieldsOf(at)
			if len(fields) == 0 {
				break
			}
			name := slices.Sorted(maps.Keys(fields))[random.IntN(len(fields))]
			names, at = append(names, name), elementOf(fields[name])
		}
		paths = append(paths, strings.Join(names, "."))
	}
	return must(ParseFields(paths))
}

func TestKeptFields(t *testing.T) {
	pod := replica(1, 1)
	pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s", Optional: new(true)}}}}
	want := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: "uid", ResourceVersion: "7", Labels: pod.Labels},
		Spec: corev1.PodSpec{
			NodeName: "node", Containers: []corev1.Container{{Image: "app-1"}},
			Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}}},
		},
		Status: pod.Status,
	}
	keep := must(ParseFields([]string{"status.phase", "status", "status.podIP", "metadata.labels", "spec.nodeName", "spec.containers.image", "spec.volumes.secret.secretName"}))
	must(0, keep.Check(pod))
	for _, share := range []Sharing{ShareManagedFields, ShareParts} {
		eachWay(t, Options{Keep: keep, Share: share}, func(t *testing.T, objects []runtime.Object) {
			got, isTyped := objects[0].(*corev1.Pod)
			if !isTyped {
				got = &corev1.Pod{}
				must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[0].(*unstructured.Unstructured).Object, got))
				same(t, "the kind", podKind, got.GroupVersionKind())
				got.TypeMeta = metav1.TypeMeta{}
			}
			same(t, "the Pod", want, got)
		}, pod)
	}
}

func TestBadPathsAreRefusedByName(t *testing.T) {
	for _, tc := range []struct {
		path    string
		example runtime.Object
		want    string
	}{
		{"spec.nodename", &corev1.Pod{}, `no field "spec.nodename": v1.PodSpec has activeDeadlineSeconds,`},
		{"Spec", &corev1.Pod{}, `no field "Spec"`},
		{"spec", &metav1.PartialObjectMetadata{}, `no field "spec"`},
		{"spec.nodeName.x", &corev1.Pod{}, `use "spec.nodeName"`},
		{"status.startTime.seconds", &corev1.Pod{}, `use "status.startTime"`},
		{"metadata.labels.app.kubernetes.io/name", &unstructured.Unstructured{}, `use "metadata.labels"`},
		{"metadata.label", &unstructured.Unstructured{}, `no field "metadata.label"`},
		{"spec", nil, "no example object"},
		{"", &corev1.Pod{}, `"" is not a path`},
		{".spec.nodeName", &corev1.Pod{}, `".spec.nodeName" is not a path`},
		{"spec.containers[*].image", &unstructured.Unstructured{}, `"spec.containers[*].image" is not a path`},
		{"spec,status", &unstructured.Unstructured{}, `"spec,status" is not a path`},
		{"spec.anything", &unstructured.Unstructured{}, "<nil>"},
	} {
		fields, err := ParseFields([]string{tc.path})
		if err == nil {
			err = fields.Check(tc.example)
		}
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%q of a %T: got %v, want %s", tc.path, tc.example, err, tc.want)
		}
	}
}
