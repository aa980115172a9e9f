package listwatch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// Options configure a [Loop]. All are optional.
type Options struct {
	// Description names the collection in errors and logs.
	Description string
	// Example has the type, and if unstructured the kind, that events must have.
	// Others are logged and skipped. It may be a nil pointer.
	Example runtime.Object
	// Tweak edits the options of every request. It cannot move the version from
	// which a watch resumes.
	Tweak func(*metav1.ListOptions)
	// Keep, if set, says which objects belong in the sink. The others are skipped before the
	// transform. A freshness proof passes it objects that have only their metadata. An
	// error makes the object a bad one.
	Keep func(runtime.Object) (bool, error)
	// Filter is Keep for a function that needs whole objects. A proof never calls it, and the
	// sink hears of what it rejects.
	Filter func(metav1.Object) bool
	// Shard, if set, is the shard selector that Keep stands for. Requests have it, before the
	// tweak, and a list fails if the server says that it has applied another.
	Shard string
	// DropManagedFields clears metadata.managedFields, before the transform.
	DropManagedFields bool
	// Fields, unless it is nil, leaves out all others, before the filter and the transform.
	Fields *wire.Fields
	// ShareEqualParts lets objects share maps, slices and pointers.
	ShareEqualParts bool
	// Table, if set, is shared with the loops for the resource's other namespaces.
	Table *wire.Table
	// Complete, if set, edits each object's own struct before the transform.
	Complete func(runtime.Object)
	// Transform turns each object into what is stored. An error fails the list, or
	// ends the watch and leads to a list.
	Transform cache.TransformFunc
	// Index is given each object after the transform. An error makes it a bad object.
	Index func(key string, obj any) ([]IndexValues, error)
	// Peers, if set, is shared with the loops for the resource's other namespaces.
	Peers *Peers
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

func (o *Options) converter() converter {
	return converter{o.DropManagedFields, o.ShareEqualParts, o.Complete, o.Transform}
}

// decoding returns what a source is to do as it decodes.
func (o *Options) decoding() wire.Options {
	options := wire.Options{DropManagedFields: o.DropManagedFields, Keep: o.Fields, Table: o.Table}
	switch {
	case o.ShareEqualParts:
		options.Share = wire.ShareParts
	case o.Transform == nil:
		options.Share = wire.ShareManagedFields
	}
	return options
}

func (o *Options) keeps(obj runtime.Object) (bool, error) {
	if o.Keep == nil {
		return true, nil
	}
	return o.Keep(obj)
}

// parts is what a loop's attempts, proofs and probes share. It outlives a run.
type parts struct {
	options  Options
	expected expectation
	requests requester
	writer   writer
	waiters  waiters
	health   health
	tuner    tuner
	// server is touched only by Run, and while it watches by that watch's escort.
	server serverHabits
}

// serverHabits is what earlier attempts have learned about the server.
type serverHabits struct {
	stallsLists       bool // it leaves streamed lists unfinished
	pagesLists        bool // it has no watch cache, so even a list at a version is paged
	listsLackVersions bool // so the versions of its events are no resume points either
	replays           bool // it ignores the version of a watch

	// history is the one that the last list belongs to.
	history era
	// uncheckedSince is the last gap in which it may have been restored, or 0 if there is none.
	uncheckedSince Moment
}

// resumes reports whether, for all that is known, a watch brings every change since its version.
func (s *serverHabits) resumes() bool { return !s.listsLackVersions && !s.replays }

// status never waits for the sink.
func (p *parts) status() Status {
	status := p.health.snapshot()
	status.SetAside = p.writer.quarantine.errors()
	return status
}

func (p *parts) notify(ctx context.Context) {
	if p.options.OnStatus != nil {
		p.options.OnStatus(ctx, p.status())
	}
}
