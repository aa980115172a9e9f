package population

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Cacti returns the first n of [Cactus].
func Cacti(n int) []*gardenv1.Cactus {
	cacti := make([]*gardenv1.Cactus, n)
	for i := range cacti {
		cacti[i] = Cactus(i)
	}
	return sorted(cacti)
}

// Observed returns the Cactus after its controller has written the status.
func Observed(cactus *gardenv1.Cactus, resourceVersion int) *gardenv1.Cactus {
	cactus = cactus.DeepCopy()
	cactus.ResourceVersion = strconv.Itoa(resourceVersion)
	cactus.Generation++
	cactus.Status.ObservedGeneration = cactus.Generation
	status := &cactus.ManagedFields[len(cactus.ManagedFields)-1]
	status.Time = new(after(*status.Time, 60))
	return cactus
}

// Cactus returns the n-th of a small custom resource, as kubectl apply and a controller would leave it.
func Cactus(n int) *gardenv1.Cactus {
	d := newDice(n, 13, false)
	name, namespace := fmt.Sprintf("%s-%06d", d.pick("saguaro", "cholla", "opuntia"), n), fmt.Sprintf("team-%02d", d.IntN(40))
	spec := gardenv1.CactusSpec{Greenhouse: "greenhouse-" + d.hex(3), Water: 1 + d.Int32N(500)}
	apiVersion, generation := gardenv1.SchemeGroupVersion.String(), 1+d.Int64N(20)
	return &gardenv1.Cactus{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "Cactus"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: namespace, UID: d.uid(), Generation: generation, CreationTimestamp: d.time(),
			Labels:     map[string]string{"bed": d.hex(3)},
			Finalizers: []string{"garden.example/repot"},
			Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: fmt.Sprintf(
				`{"apiVersion":%q,"kind":"Cactus","metadata":{"annotations":{},"name":%q,"namespace":%q},"spec":{"greenhouse":%q,"water":%d}}`+"\n",
				apiVersion, name, namespace, spec.Greenhouse, spec.Water)},
			ManagedFields: []metav1.ManagedFieldsEntry{
				owns("kubectl-client-side-apply", apiVersion, "", d.time(), map[string]any{
					"metadata": map[string]any{"annotations": map[string]any{corev1.LastAppliedConfigAnnotation: 0}, "labels": map[string]any{"bed": 0}},
					"spec":     map[string]any{"greenhouse": 0, "water": 0},
				}),
				owns("gardener", apiVersion, "status", d.time(), map[string]any{"status": map[string]any{"observedGeneration": 0}}),
			},
		},
		Spec:   spec,
		Status: gardenv1.CactusStatus{ObservedGeneration: generation},
	}
}
