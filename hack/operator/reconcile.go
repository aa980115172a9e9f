package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// reconcileTimeout keeps one namespace from holding a worker for good.
const reconcileTimeout = 30 * time.Second

// childLabels mark the ConfigMaps that are the operator's. It sees no others.
var childLabels = labels.Set{"app.kubernetes.io/managed-by": "gardener"}

// reconcile gives a cactus a ConfigMap of the same name. It waits for each of its writes,
// so the next call for that name does not repeat one.
func (c *controller) reconcile(term context.Context, name cache.ObjectName) error {
	ctx, cancel := context.WithTimeout(term, reconcileTimeout)
	defer cancel()
	cactus, cactusKnown := lookUp[*gardenv1.Cactus](c.cacti, name)
	child, childKnown := lookUp[*corev1.ConfigMap](c.children, name)
	switch {
	case cactus == nil && cactusKnown && child != nil:
		return c.deleteChild(ctx, child)
	case cactus == nil || cactus.DeletionTimestamp != nil:
		return nil // If it has only left the scope, its child stays.
	case !cactusKnown || !childKnown:
		return errors.New("the namespace is not being read; see /readyz?verbose")
	}
	if err := c.writeChild(ctx, cactus, child); err != nil {
		return err
	}
	return c.markObserved(ctx, cactus)
}

// lookUp returns a cached object, or nil. known is false if that says nothing about the server.
func lookUp[T metav1.Object](i cache.SharedInformer, name cache.ObjectName) (obj T, known bool) {
	key := name.String()
	known = informer.InScope(i, key)
	if found, exists, err := i.GetStore().GetByKey(key); err == nil && exists {
		obj = found.(T)
	}
	return obj, known && informer.InScope(i, key) // A reload may have come in between.
}

func (c *controller) writeChild(ctx context.Context, cactus *gardenv1.Cactus, old *corev1.ConfigMap) (err error) {
	data := map[string]string{"water": fmt.Sprint(cactus.Spec.Water)}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: cactus.Name, Labels: childLabels}}
	if old != nil {
		if maps.Equal(old.Data, data) && metav1.IsControlledBy(old, cactus) {
			return nil
		}
		child = old.DeepCopy()
	}
	child.Data = data
	child.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: gardenv1.SchemeGroupVersion.String(), Kind: "Cactus", Name: cactus.Name, UID: cactus.UID, Controller: new(true),
	}}
	if client := c.core.CoreV1().ConfigMaps(cactus.Namespace); old == nil {
		child, err = client.Create(ctx, child, metav1.CreateOptions{})
	} else {
		child, err = client.Update(ctx, child, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return informer.WaitForWrite(ctx, c.children, child)
}

func (c *controller) deleteChild(ctx context.Context, child *corev1.ConfigMap) error {
	err := c.core.CoreV1().ConfigMaps(child.Namespace).Delete(ctx, child.Name, *metav1.NewPreconditionDeleteOptions(string(child.UID)))
	if err != nil && !apierrors.IsNotFound(err) { // The garbage collector may have been first.
		return err
	}
	return informer.WaitForDelete(ctx, c.children, child)
}

func (c *controller) markObserved(ctx context.Context, cactus *gardenv1.Cactus) error {
	if cactus.Status.ObservedGeneration == cactus.Generation {
		return nil
	}
	cactus = cactus.DeepCopy()
	cactus.Status.ObservedGeneration = cactus.Generation
	// The write carries the resourceVersion that was read, so one that arrives after
	// its term cannot undo the next leader's.
	cactus, err := c.garden.GardenV1().Cacti(cactus.Namespace).UpdateStatus(ctx, cactus, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The informer will bring the change.
	}
	if err != nil {
		return err
	}
	return informer.WaitForWrite(ctx, c.cacti, cactus)
}
