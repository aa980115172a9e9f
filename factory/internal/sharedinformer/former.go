package sharedinformer

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxFormer bounds formerNamespaces. One that has been forgotten counts as never read.
const maxFormer = 1 << 14

// formerNamespaces are those that were in the scope before a reload. "" stands for all.
type formerNamespaces struct{ latest, earlier sets.Set[string] }

func (f *formerNamespaces) note(replaced *Spec) {
	if f.latest == nil || len(f.latest) >= maxFormer {
		f.latest, f.earlier = sets.Set[string]{}, f.latest
	}
	for namespace := range replaced.Scope {
		f.latest.Insert(namespace)
	}
}

func (f *formerNamespaces) has(namespace string) bool {
	return f.latest.HasAny(namespace, metav1.NamespaceAll) || f.earlier.HasAny(namespace, metav1.NamespaceAll)
}

// whyNoStream returns [ErrLeftOut] or [ErrNeverRead], for a namespace that no stream reads.
func (d *driver) whyNoStream(namespace string) error {
	d.lock()
	defer d.mu.Unlock()
	if d.former.has(namespace) || slices.Contains(d.spec.otherShards, namespace) {
		return ErrLeftOut
	}
	return ErrNeverRead
}
