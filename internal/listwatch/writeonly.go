package listwatch

import (
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// WriteOnlyStore is a store that a loop cannot read. Its methods are called one at a time.
type WriteOnlyStore interface {
	// Replace swaps the contents for a whole list. An error fails that list.
	Replace(objects []any, version string) error
	Apply(Event)
	Bookmark(version string)
	// Transformer returns what to apply to the objects of a streamed list while they wait for its end, or nil.
	Transformer() cache.TransformFunc
}

// NewWriteOnly returns a loop that remembers nothing about any object. Where another loop would
// compare its sink with the server, this one lists. The options must have no pipeline.
func NewWriteOnly(store WriteOnlyStore, options Options) *Loop {
	var l *Loop
	options.Table = wire.NewTable(nil)
	// With a transform, the decoder also lets objects share nothing that the store could edit.
	options.Transform = func(obj any) (any, error) {
		if transform := store.Transformer(); transform != nil && l.converter.streaming {
			return transform(obj)
		}
		return obj, nil
	}
	l = New(writeOnlySink{store}, options)
	l.writer.writeOnly, l.converter.writeOnly = store, true
	return l
}

// RelistOnRun makes the next Run begin with a list. It must not be called during a Run.
func (l *Loop) RelistOnRun() {
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	l.writer.lastList = neverListed
}

// offerLocked gives a write-only store a list, ahead of the writer's own record of it.
func (w *writer) offerLocked(list *List) error {
	if w.writeOnly == nil {
		return nil
	}
	objects := make([]any, len(list.Items()))
	for n, item := range list.Items() {
		objects[n] = item.Object
	}
	return w.writeOnly.Replace(objects, list.Version)
}

// writeOnlySink looks empty. Its store has had each list by the time of Replace.
type writeOnlySink struct{ WriteOnlyStore }

func (writeOnlySink) Get(string) (object.Record, bool) { return object.Record{}, false }
func (writeOnlySink) Keys() []string                   { return nil }
func (writeOnlySink) Replace(*List)                    {}

// These follow only from a pipeline, a tuning or a proof that such a loop does not have.
func (writeOnlySink) SetAside(Event)   {}
func (writeOnlySink) Reject(Event)     {}
func (writeOnlySink) NotFound()        {}
func (writeOnlySink) Announce([]Event) {}
