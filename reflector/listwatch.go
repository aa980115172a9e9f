package reflector

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/source"
)

// TypedClient is the part of a generated client that lists and watches one resource, such as
// clientset.CoreV1().Pods(namespace). L is a pointer to the list type. The dynamic and metadata
// clients of one resource fit it too.
type TypedClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewListWatch returns a ListerWatcher on a typed client. tweak edits the options of every request, and may be nil.
//
// A [Reflector], or an informer of this module, then makes the client's requests itself and decodes the replies
// without any global scheme. For that the Go types must have the names of their kinds. A fake, a client of an internal
// version, or a wrapper that overrides List or Watch, is called through those methods. So is any client by any other
// user of the result.
func NewListWatch[L runtime.Object](client TypedClient[L], tweak func(*metav1.ListOptions)) cache.ListerWatcher {
	return source.TypedListWatch(client, tweak)
}

// NewListWatchFromClient is [NewListWatch] for the arguments of [cache.NewListWatchFromClient]. L is a
// pointer to the list type, such as *corev1.PodList.
func NewListWatchFromClient[L runtime.Object](client cache.Getter, resource, namespace string, selector fields.Selector) cache.ListerWatcher {
	return NewFilteredListWatchFromClient[L](client, resource, namespace, func(options *metav1.ListOptions) {
		options.FieldSelector = selector.String()
	})
}

// NewFilteredListWatchFromClient is [NewListWatchFromClient] for the arguments of [cache.NewFilteredListWatchFromClient].
func NewFilteredListWatchFromClient[L runtime.Object](client cache.Getter, resource, namespace string, tweak func(*metav1.ListOptions)) cache.ListerWatcher {
	return source.RESTListWatch[L](client, resource, namespace, tweak)
}
