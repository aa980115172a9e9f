package reflector

import (
	"context"
	"fmt"
	"sync/atomic"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// storeWriter makes the calls of a program's store that client-go's reflector would.
type storeWriter struct {
	store cache.ReflectorStore
	name  string
	// resumePoint returns the loop's version, which moves before the store is written.
	resumePoint func() string
	// run is the context of the latest run. Only that run uses it.
	run context.Context
	// version is nil before the first list, and moves after the store is written.
	version atomic.Pointer[string]
}

func (w *storeWriter) Replace(objects []any, version string) error {
	if err := w.store.Replace(objects, version); err != nil {
		return fmt.Errorf("the store has refused the list: %w", err)
	}
	w.version.Store(&version)
	return nil
}

func (w *storeWriter) Apply(event listwatch.Event) {
	write := w.store.Update
	switch event.Type {
	case watch.Added:
		write = w.store.Add
	case watch.Deleted:
		write = w.store.Delete
	default:
	}
	if err := write(event.Item.Object); err != nil {
		utilruntime.HandleErrorWithContext(w.run, err, "The store has refused a change", "reflector", w.name, "event", event.Type, "key", event.Item.Key)
	}
	w.advance()
}

func (w *storeWriter) Bookmark(version string) {
	if store, ok := w.store.(cache.ReflectorBookmarkStore); ok {
		if err := store.Bookmark(version); err != nil {
			utilruntime.HandleErrorWithContext(w.run, err, "The store has refused a bookmark", "reflector", w.name)
		}
	}
	w.advance()
}

func (w *storeWriter) advance() {
	version := w.resumePoint()
	w.version.Store(&version)
	// A watch from no version begins with adds in any order, which give none.
	if store, ok := w.store.(cache.ResourceVersionUpdater); ok && version != "" && version != "0" {
		store.UpdateResourceVersion(version)
	}
}

func (w *storeWriter) Transformer() cache.TransformFunc {
	if store, ok := w.store.(cache.TransformingStore); ok {
		return store.Transformer()
	}
	return nil
}
