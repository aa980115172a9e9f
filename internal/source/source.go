package source

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// Source is a way to list and watch one collection. Get one from
// [FromListerWatcher] or [FromTypedClient].
type Source interface {
	// List reads one page.
	List(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error)
	// ListMetadata is List, for a caller that reads only ObjectMeta.
	ListMetadata(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error)
	// Watch opens a stream that lives until it is closed or the context ends.
	Watch(context.Context, metav1.ListOptions) (Stream, error)
	// IsClusterScoped asks discovery. It is called only if the abilities say that it may be.
	IsClusterScoped(context.Context) (bool, error)
	Abilities() Abilities

	// Server returns the scheme, host and path prefix that the source reads, or ""
	// if that is unknown. Only versions from one server can be compared.
	Server() string
}

// Decoder is a source whose objects package wire decodes.
type Decoder interface {
	// DecodingWith returns a copy that has other options.
	DecodingWith(wire.Options) Source
}

// Abilities is what a source can do.
type Abilities struct {
	retry.Abilities
	// MayBeClusterScoped says that it has a namespace, and nobody knows that the resource does.
	MayBeClusterScoped bool
	// Timeout is the client's limit on a request, the reading of its reply included, or 0.
	Timeout time.Duration
	// GlobalScheme is why a real server's replies are decoded with the clientset's global scheme, or empty.
	GlobalScheme string
}

// Stream is an open watch.
type Stream interface {
	// Next blocks for an event. It returns io.EOF when the server ends the stream.
	Next() (watch.EventType, Payload, error)
	// Buffered reports whether any of the next event has arrived.
	Buffered() bool
	Close()
}

// Payload is one object from a source, good until the source's next.
type Payload interface {
	Decode() (runtime.Object, error)
	// Fingerprint is a hash of the object's encoding, or 0 if there is none.
	Fingerprint() uint64
}

// decoded is a payload that a caller's function has decoded already.
type decoded struct{ object runtime.Object }

func (d decoded) Decode() (runtime.Object, error) { return d.object, nil }
func (decoded) Fingerprint() uint64               { return 0 }

// IsTable reports whether obj is the tabular rendering that kubectl asks for.
func IsTable(obj runtime.Object) bool {
	if _, ok := obj.(runtime.Unstructured); !ok {
		return false
	}
	return obj.GetObjectKind().GroupVersionKind().GroupKind() == schema.GroupKind{Group: metav1.GroupName, Kind: "Table"}
}

type unthrottledKey struct{}

// Unthrottled returns a context whose requests skip the client's rate limiter, if the source can.
func Unthrottled(ctx context.Context) context.Context {
	return context.WithValue(ctx, unthrottledKey{}, true)
}

// discoveryTimeout is how long discovery may take to answer.
const discoveryTimeout = 10 * time.Second

// IsClusterScoped asks discovery about the resource of a source that has a namespace. It makes
// no request if the source is for a kind that is known to have namespaces. A resource that is
// not installed gives a 404.
func IsClusterScoped(ctx context.Context, source Source) (bool, error) {
	if !source.Abilities().MayBeClusterScoped {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(Unthrottled(ctx), discoveryTimeout)
	defer cancel()
	return source.IsClusterScoped(ctx)
}
