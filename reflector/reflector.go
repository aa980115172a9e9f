package reflector

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// Options configure a [Reflector]. All are optional.
type Options struct {
	// Description names the collection in errors and logs.
	Description string
	// Example has the type, and if unstructured the kind, that events must have.
	// Others are logged and skipped. It may be a nil pointer.
	Example runtime.Object
	// Tweak edits the options of every request. It cannot move the version from
	// which a watch resumes.
	Tweak func(*metav1.ListOptions)
	// DropManagedFields clears metadata.managedFields, before the transform.
	DropManagedFields bool
	// Transform turns each object into what is stored. An error fails the list, or
	// ends the watch and leads to a list.
	Transform cache.TransformFunc
	// Consistent makes the first list one of the server's latest state. Otherwise a
	// paged one may come from a replica that lags, as in client-go.
	Consistent bool
	// OnError is called, before the back-off, with the errors that client-go passes
	// to a watch error handler. Other errors are logged.
	OnError func(context.Context, error)
	// OnStatus is called, on the goroutine of Run, when a watch has opened and when
	// an attempt has failed.
	OnStatus func(context.Context, Status)
}

// Reflector copies a collection into a [Sink], and can be stopped and run again.
type Reflector struct {
	loop *listwatch.Loop
}

// New returns a reflector that writes to sink. It makes no request.
func New(sink Sink, options Options) *Reflector {
	inner := listwatch.Options{
		Description: options.Description,
		Example:     options.Example,
		Tweak:       options.Tweak,
		Pipeline:    object.Pipeline{DropManagedFields: options.DropManagedFields, Transform: options.Transform},
		Consistent:  options.Consistent,
		OnError:     options.OnError,
	}
	if options.OnStatus != nil {
		inner.OnAttempt = func(ctx context.Context, status listwatch.Status) { options.OnStatus(ctx, wrapStatus(status)) }
	}
	return &Reflector{listwatch.New(sinkAdapter{sink}, inner)}
}

// Run reads from source until ctx ends. It never gives up.
//
// Run may be called again once it has returned, with any source for the same
// collection on the same server. It then resumes without a list if it can.
func (r *Reflector) Run(ctx context.Context, source Source) { r.loop.Run(ctx, source.unwrap()) }

// Version returns the version of the last list, change or bookmark. It is empty
// before the first list, and may be just ahead of the sink.
func (r *Reflector) Version() string { return r.loop.Version() }

// Status returns what the reflector is doing. It never waits for the sink.
func (r *Reflector) Status() Status { return wrapStatus(r.loop.Status()) }

// WaitForFresh returns nil once the sink holds at least what the server held at
// the time of the call. That takes a Run in progress. If ctx ends first, the
// error wraps its cause and the last failure.
//
// A watch has no mark for "caught up", so WaitForFresh tries three proofs, the
// cheapest first:
//
//  1. The watch reaches the server's current version. Writes to other
//     collections can put that out of its reach.
//  2. The sink comes to match a consistent list of names and versions.
//  3. Run makes a consistent list. For a fake this is the only proof.
func (r *Reflector) WaitForFresh(ctx context.Context) error {
	return r.loop.WaitForFresh(ctx, listwatch.Now())
}
