package sharedinformer

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

// One stream of all namespaces reads a resource that has turned out to be cluster-scoped. If its CRD is made
// again with namespaces between two requests, the stream gets no 404, and would read every namespace.

var errInNamespace = errors.New("got an object in a namespace, for a resource that was cluster-scoped")

// checkResourceScope returns an error unless the stream may store an object. If that shows that the
// resource has gained namespaces, the streams of the informer's own namespaces take this one's place.
func (d *driver) checkResourceScope(ctx context.Context, s *stream, obj metav1.Object) error {
	if !d.wasClusterScoped.Load() || obj.GetNamespace() == "" {
		return nil
	}
	if !d.takesForClusterScoped(s) {
		return context.Cause(ctx) // A stream that has been retired must not pass the object to the program either.
	}
	if !d.readsOnlyAllNamespaces() {
		if err := s.confirmNamespaced(ctx); err != nil {
			return err
		}
	}
	if d.step(ctx, watchset.Namespaced{Stream: s.id}); d.takesForClusterScoped(s) {
		return errInNamespace // A reload is about to be committed. The next attempt finds the object again.
	}
	return context.Cause(ctx)
}

func (d *driver) takesForClusterScoped(s *stream) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.machine.TakesForClusterScoped(s.id)
}

// readsOnlyAllNamespaces reports whether the informer has the same one stream whatever its resource's scope is.
func (d *driver) readsOnlyAllNamespaces() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, all := d.spec.Scope[metav1.NamespaceAll]
	return all && len(d.spec.Scope) == 1 && d.reload == nil
}

// confirmNamespaced asks discovery. If that disagreed with the object, the new streams would bring this one back, again and again.
func (s *stream) confirmNamespaced(ctx context.Context) error {
	spec, key := s.spec.Load(), s.key
	key.Namespace = config.NoNamespace
	switch clusterScoped, err := spec.Sources.IsClusterScoped(ctx, key); {
	case err != nil:
		// The cause is not wrapped, since its status is not that of the list or watch.
		return fmt.Errorf("%w, and discovery has failed: %s", errInNamespace, err.Error())
	case clusterScoped:
		return fmt.Errorf("%w, and discovery says that it still is", errInNamespace)
	default:
		return nil
	}
}
