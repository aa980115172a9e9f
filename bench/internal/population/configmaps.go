package population

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfigMaps returns n that have two files each, of about 2 kB together.
func ConfigMaps(n int) []*corev1.ConfigMap {
	all := make([]*corev1.ConfigMap, n)
	for i := range all {
		d := newDice(i, 17, false)
		all[i] = &corev1.ConfigMap{ObjectMeta: ofRelease(d, i), Data: map[string]string{"app.yaml": settings(d, 10+d.IntN(60)), "logging.yaml": settings(d, 10)}}
	}
	return sorted(all)
}

// Secrets returns n that have a certificate and a key.
func Secrets(n int) []*corev1.Secret {
	all := make([]*corev1.Secret, n)
	for i := range all {
		d := newDice(i, 18, false)
		all[i] = &corev1.Secret{
			ObjectMeta: ofRelease(d, i), Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{corev1.TLSCertKey: []byte(d.suffix(1200)), corev1.TLSPrivateKeyKey: []byte(d.suffix(1700))},
		}
	}
	return sorted(all)
}

// Annotated returns a ConfigMap or a Secret after a write of one annotation.
func Annotated[T interface {
	metav1.Object
	DeepCopy() T
}](obj T, resourceVersion int) T {
	obj = obj.DeepCopy()
	obj.SetResourceVersion(strconv.Itoa(resourceVersion))
	obj.GetAnnotations()["checksum"] = newDice(resourceVersion, 19, false).hex(64)
	return obj
}

func ofRelease(d dice, n int) metav1.ObjectMeta {
	release := "release-" + d.suffix(6)
	meta := metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%06d", release, n), Namespace: fmt.Sprintf("team-%02d", d.IntN(40)), UID: d.uid(), CreationTimestamp: d.time(),
		Labels:      map[string]string{"app.kubernetes.io/instance": release, "app.kubernetes.io/managed-by": "Helm"},
		Annotations: map[string]string{"meta.helm.sh/release-name": release},
	}
	meta.ManagedFields = []metav1.ManagedFieldsEntry{owns("helm", "v1", "", meta.CreationTimestamp, map[string]any{
		"data": map[string]any{}, "metadata": map[string]any{"labels": anyMap(meta.Labels), "annotations": anyMap(meta.Annotations)},
	})}
	return meta
}

func settings(d dice, lines int) (text string) {
	for range lines {
		text += fmt.Sprintf("%s_%s: %s\n", d.pick("http", "cache", "queue", "database"), d.pick("timeout", "address", "limit"), d.suffix(4+d.IntN(40)))
	}
	return text
}
