package listwatch

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// ErrClusterScoped is in the error of a source that was given a namespace for a resource
// that has none, which only discovery could tell.
var ErrClusterScoped = errors.New("the resource is cluster-scoped")

// Source is a way to list and watch one collection. Get one from
// [FromListerWatcher] or [FromTypedClient].
type Source interface {
	// list reads one page.
	list(ctx context.Context, options metav1.ListOptions, visit func(payload) error) (metav1.ListMeta, error)
	// listMetadata is list, for a caller that reads only ObjectMeta.
	listMetadata(ctx context.Context, options metav1.ListOptions, visit func(payload) error) (metav1.ListMeta, error)
	// watch opens a stream that lives until it is closed or the context ends.
	watch(context.Context, metav1.ListOptions) (stream, error)
	// isClusterScoped asks discovery. It is called only if the abilities say that it may be.
	isClusterScoped(context.Context) (bool, error)
	abilities() abilities

	// Server returns the scheme, host and path prefix that the source reads, or ""
	// if that is unknown. Only versions from one server can be compared.
	Server() string
}

// decodingSource is a source whose objects our own decoders read.
type decodingSource interface {
	// decodingWith returns a copy that has other options.
	decodingWith(wire.Options) Source
}

type abilities struct {
	// streamsLists says that a streamed list is worth trying.
	streamsLists bool
	// resumes says that a watch from an old version replays every change since.
	// A fake's does not: it forgets deletions.
	resumes bool
	// skipsLimiter says that our own requests can stay outside the client's rate limiter.
	skipsLimiter bool
	// mayBeClusterScoped says that it has a namespace, and nobody knows that the resource does.
	mayBeClusterScoped bool
	// timeout is the client's limit on a request, the reading of its reply included, or 0.
	timeout time.Duration
	// globalScheme is as in [Status].
	globalScheme string
}

type stream interface {
	// next blocks for an event. It returns io.EOF when the server ends the stream.
	next() (watch.EventType, payload, error)
	// buffered reports whether any of the next event has arrived.
	buffered() bool
	close()
}

// payload is one object from a source, good until the source's next.
type payload interface {
	Decode() (runtime.Object, error)
	// Fingerprint is a hash of the object's encoding, or 0 if there is none.
	Fingerprint() uint64
}

// decoded is a payload that a caller's function has decoded already.
type decoded struct{ object runtime.Object }

func (d decoded) Decode() (runtime.Object, error) { return d.object, nil }
func (decoded) Fingerprint() uint64               { return 0 }

// isTable reports whether obj is the tabular rendering that kubectl asks for.
func isTable(obj runtime.Object) bool {
	if _, ok := obj.(runtime.Unstructured); !ok {
		return false
	}
	return obj.GetObjectKind().GroupVersionKind().GroupKind() == schema.GroupKind{Group: metav1.GroupName, Kind: "Table"}
}
