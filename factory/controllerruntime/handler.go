package controllerruntime

import (
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
)

func (e *entry) wrapHandler(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandler, error) {
	if tracksOwnWrites(handler) {
		// It must hear of every delete, or a read would wait for one for ever.
		return handler, e.ownWrites.track(e)
	}
	return &scopedHandler{ResourceEventHandler: e.announcing(handler), entry: e, hasOwnPeriod: options.ResyncPeriod != nil, added: time.Now()}, nil
}

// scopedHandler keeps from a handler the deletes of objects that have only left the scope, and
// the resyncs that are not due. Its calls never overlap.
type scopedHandler struct {
	toolscache.ResourceEventHandler
	entry        *entry
	hasOwnPeriod bool
	added        time.Time
	// resynced has the start of the last resync for each period that is longer than the informer's.
	resynced map[time.Duration]time.Time
}

func (h *scopedHandler) OnDelete(obj any) {
	if !factory.LeftScope(obj) {
		h.ResourceEventHandler.OnDelete(obj)
	}
}

func (h *scopedHandler) OnUpdate(old, obj any) {
	isResync := reflect.TypeOf(obj).Kind() == reflect.Pointer && old == obj
	if metadata, ok := obj.(metav1.Object); !ok || !isResync || h.hasOwnPeriod || h.isDue(metadata.GetNamespace()) {
		h.ResourceEventHandler.OnUpdate(old, obj)
	}
}

// isDue reports whether a resync is for a namespace. The informer resyncs all of its objects at the
// shortest period that any namespace has, so a longer one takes the resync that is nearest to it.
func (h *scopedHandler) isDue(namespace string) bool {
	e := h.entry
	if e.hasFactoryResync(e.set.Config()) {
		return true
	}
	period, tick := e.jittered(*e.configFor(namespace).SyncPeriod), e.informer.ResyncPeriod()
	if period <= tick {
		return period > 0
	}
	last, before := h.resynced[period]
	if before && time.Since(last) < tick/2 {
		return true // This is the same resync.
	}
	if !before {
		last = h.added
	}
	if time.Since(last) < period-tick/2 {
		return false
	}
	if h.resynced == nil {
		h.resynced = map[time.Duration]time.Time{}
	}
	h.resynced[period] = time.Now()
	return true
}
