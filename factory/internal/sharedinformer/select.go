package sharedinformer

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// Candidates returns stored objects of a namespace, or of all, among which are the selector's matches.
func (i *Informer) Candidates(namespace string, selector labels.Selector) []any {
	return i.store.Candidates(namespace, selector)
}

// HoldDecoded is that of the store.
func (i *Informer) HoldDecoded(reason string) { i.store.HoldDecoded(reason) }

// Transforms reports whether the program has set a transform, which may return any type.
func (i *Informer) Transforms() bool {
	i.driver.mu.Lock()
	defer i.driver.mu.Unlock()
	for _, target := range i.driver.spec.Scope {
		if config.Value(target.Objects.Transform) != nil {
			return true
		}
	}
	return i.driver.callbacks.transform != nil || i.driver.callbacks.ofView != nil
}
