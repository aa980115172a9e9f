package controllerruntime

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// kindScope is what an entry has learned of its kind's scope since the mapper was asked.
type kindScope struct {
	// namespaced is nil unless the scope has changed.
	namespaced atomic.Pointer[bool]
}

// namespaced is true until the kind is known to be cluster-scoped.
func (e *entry) namespaced() bool {
	if changed := e.scope.namespaced.Load(); changed != nil {
		return *changed
	}
	if e.mapping != nil {
		return e.mapping.Scope.Name() != meta.RESTScopeNameRoot
	}
	found := e.late.Found()
	return found == nil || found.Namespaced
}

// reshape is shape, with what the entry has learned since it was built.
func (e *entry) reshape(c *config.Config, spec *sharedinformer.Spec) error { return e.shape(c, spec) }
