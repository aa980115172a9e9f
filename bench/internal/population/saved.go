package population

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const saveCommand = "kubectl get pods -A -o json --show-managed-fields"

// Saved returns the Pods in a file that kubectl has written, in JSON or YAML. It may have several lists.
func Saved(path string) ([]*corev1.Pod, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pods, err := parsePods(data)
	if err != nil {
		return nil, fmt.Errorf("%s should be the output of %q, but %w", path, saveCommand, err)
	}
	return pods, nil
}

func parsePods(data []byte) (pods []*corev1.Pod, _ error) {
	// Windows PowerShell redirects output as UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return nil, errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var list struct {
			Kind  string        `json:"kind"`
			Items []*corev1.Pod `json:"items"`
		}
		err := decoder.Decode(&list)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("it cannot be read as a list: %w", err)
		}
		if list.Kind != "List" && list.Kind != "PodList" {
			return nil, fmt.Errorf("its kind is %q, and not a list of Pods", list.Kind)
		}
		pods = append(pods, list.Items...)
	}

	names := map[string]bool{}
	for n, pod := range pods {
		switch {
		case pod == nil || pod.Name == "" || pod.Namespace == "":
			return nil, fmt.Errorf("item %d has no name or no namespace", n)
		case pod.Kind != "" && pod.Kind != "Pod":
			return nil, fmt.Errorf("item %d is a %s", n, pod.Kind)
		case names[pod.Namespace+"/"+pod.Name]:
			return nil, fmt.Errorf("it has %s/%s twice", pod.Namespace, pod.Name)
		}
		names[pod.Namespace+"/"+pod.Name], pod.TypeMeta = true, metav1.TypeMeta{}
	}
	switch {
	case len(pods) == 0:
		return nil, errors.New("it has no Pods")
	case !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return len(pod.ManagedFields) > 0 }):
		return nil, errors.New("no Pod has managedFields, which a cache has to hold too")
	}
	return sorted(pods), nil
}

// Probed returns any Pod after a status update, in which its conditions have changed.
func Probed(pod *corev1.Pod, resourceVersion int) *corev1.Pod {
	pod, now := pod.DeepCopy(), after(pod.CreationTimestamp, 60+newDice(resourceVersion, 3, false).IntN(100_000))
	pod.ResourceVersion = strconv.Itoa(resourceVersion)
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			pod.Status.Conditions[i].LastTransitionTime = now
		}
	}
	if last := len(pod.ManagedFields) - 1; last >= 0 {
		pod.ManagedFields[last].Time = &now
	}
	return pod
}
