package foreign

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// writer is the sink that a loop's successive handlers share.
type writer struct {
	lastContact atomic.Pointer[time.Time]
	// mu makes a write, and the check that its run is live, one step.
	mu   sync.Mutex
	sink listwatch.Sink
}

// handler holds back a foreign informer's first list until it is whole, and then passes
// on each change. The writer's lock guards it.
type handler struct {
	*writer
	ctx context.Context
	// first is that list. It is nil once published.
	first map[string]object.Record
	// later has the changes that came between the list and its publication.
	later []listwatch.Event
}

// itemOf takes an object or a tombstone from an informer's store, so it has a key.
func itemOf(obj any) object.Record {
	item := object.Record{Object: obj, Stamp: object.StampOf(obj)}
	item.Key, _ = cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	return item
}

func (h *handler) OnAdd(obj any, initial bool) { h.apply(watch.Added, itemOf(obj), initial) }
func (h *handler) OnDelete(obj any)            { h.apply(watch.Deleted, itemOf(obj), false) }

// OnUpdate drops resyncs, which our informer makes itself, and what a relist found unchanged.
func (h *handler) OnUpdate(old, obj any) {
	switch was, item := itemOf(old), itemOf(obj); {
	case was.Stamp.Recreated(item.Stamp):
		h.OnDelete(cache.DeletedFinalStateUnknown{Key: was.Key, Obj: old})
		h.apply(watch.Added, item, false)
	case !object.SamePointer(old, obj) && (was.Stamp.Version == "" || !was.Same(item)):
		h.apply(watch.Modified, item, false)
	}
}

func (h *handler) apply(kind watch.EventType, item object.Record, initial bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastContact.Store(new(time.Now()))
	switch {
	case h.ctx.Err() != nil:
	case h.first == nil:
		h.sink.Apply(listwatch.Event{Type: kind, Item: item})
	case initial:
		h.first[item.Key] = item
	default:
		h.later = append(h.later, listwatch.Event{Type: kind, Item: item})
	}
}

// publish gives the sink the first list. It calls before just ahead of that.
func (h *handler) publish(version string, before func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return
	}
	list := listwatch.NewList(len(h.first))
	for _, key := range slices.Sorted(maps.Keys(h.first)) {
		// Compared here, an unchanged object does not hold up the store's readers.
		item := h.first[key]
		if old, found := h.sink.Get(key); found && item.Stamp.Version != "" && old.Same(item) {
			item = old
			item.Unchanged = true
		}
		list.Put(item)
	}
	// Otherwise the informer's version may be ahead of its first list.
	if len(h.later) == 0 {
		list.Version = version
	}
	h.lastContact.Store(new(time.Now()))
	before()
	h.sink.Replace(list)
	for _, event := range h.later {
		h.sink.Apply(event)
	}
	h.first, h.later = nil, nil
}
