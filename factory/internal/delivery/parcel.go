package delivery

import (
	"container/list"
	"runtime"
	"sync"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/compact"
)

// parcel stands in a delta for an encoded object. The handlers that get the delta share one decoded
// object, as they do in client-go, and nobody else has it. It is decoded when the first of them needs it.
type parcel struct {
	shelf     *shelf
	encoded   *compact.Object
	leftScope bool
	// opening makes a handler wait for another's decoding, rather than repeat it.
	opening sync.Mutex

	// The shelf's lock guards these.
	claims  int           // places in backlogs
	decoded any           // nil unless it is on the shelf
	place   *list.Element // likewise
}

// shelfBytes is about how much an informer keeps decoded for handlers that have yet to get it. A handler
// that is further behind decodes for itself, so that a backlog costs the memory of encoded objects.
const shelfBytes = 8 << 20

// shelf has the parcels that are decoded and still claimed, the oldest first.
type shelf struct {
	mu      sync.Mutex
	parcels list.List
	bytes   int
	// shelved adds up the bytes of all that were ever put here.
	shelved int64
}

// wrap puts each encoded object of the deltas in a parcel, with one claim for each of some handlers.
func (s *shelf) wrap(deltas []store.Delta, handlers int) {
	for i := range deltas {
		delta := &deltas[i]
		if encoded, ok := delta.Old.(*compact.Object); ok {
			delta.Old = &parcel{shelf: s, encoded: encoded, claims: handlers}
		}
		switch obj := delta.Object.(type) {
		case *compact.Object:
			delta.Object = &parcel{shelf: s, encoded: obj, leftScope: delta.Type == store.LeftScope, claims: handlers}
		case compact.Fresh:
			p := &parcel{shelf: s, encoded: obj.Encoded, claims: handlers}
			delta.Object = p
			s.mu.Lock()
			s.putLocked(p, obj.Decoded)
			s.mu.Unlock()
		}
	}
}

func (s *shelf) putLocked(p *parcel, decoded any) {
	for s.bytes+p.encoded.Weight() > shelfBytes && s.parcels.Len() > 0 {
		s.removeLocked(s.parcels.Front().Value.(*parcel))
	}
	p.decoded, p.place = decoded, s.parcels.PushBack(p)
	s.bytes += p.encoded.Weight()
	s.shelved += int64(p.encoded.Weight())
}

func (s *shelf) removeLocked(p *parcel) {
	s.parcels.Remove(p.place)
	p.decoded, p.place = nil, nil
	s.bytes -= p.encoded.Weight()
}

// waive gives up one claim, if obj is a parcel.
func waive(obj any) {
	if p, ok := obj.(*parcel); ok {
		p.shelf.mu.Lock()
		defer p.shelf.mu.Unlock()
		p.waiveLocked()
	}
}

func (p *parcel) waiveLocked() {
	if p.claims--; p.claims == 0 && p.place != nil {
		p.shelf.removeLocked(p)
	}
}

// waiveAll is for deltas that a handler will never get.
func waiveAll(deltas []store.Delta) {
	for i := range deltas {
		waive(deltas[i].Old)
		waive(deltas[i].Object)
	}
}

// opener opens the parcels of one handler.
type opener struct {
	// yieldedAt is the shelf's total when this handler last let the others catch up.
	yieldedAt int64
}

// open returns the objects for a delta's call. Those of a resync are the same pointer.
func (o *opener) open(delta *store.Delta) (old, obj any) {
	obj = o.take(delta.Object)
	before, _ := delta.Old.(*parcel)
	if after, _ := delta.Object.(*parcel); before != nil && after != nil && before.encoded == after.encoded {
		waive(before)
		return obj, obj
	}
	return o.take(delta.Old), obj
}

// take uses up one claim, if obj is a parcel.
func (o *opener) take(obj any) any {
	p, ok := obj.(*parcel)
	if !ok {
		return obj
	}
	decoded, farAhead := o.decode(p)
	if farAhead {
		// In one turn on a core it would fill the shelf, and every other handler would decode all again.
		runtime.Gosched()
	}
	return decoded
}

func (o *opener) decode(p *parcel) (decoded any, farAhead bool) {
	s := p.shelf
	p.opening.Lock()
	defer p.opening.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	defer p.waiveLocked()
	if p.decoded != nil {
		return p.decoded, false
	}

	s.mu.Unlock()
	if decoded = p.encoded.Decode(); p.leftScope {
		leftscope.Mark(decoded)
	}
	s.mu.Lock()
	if p.claims == 1 {
		return decoded, false
	}
	s.putLocked(p, decoded)
	if farAhead = s.bytes > shelfBytes/2 && s.shelved-o.yieldedAt > shelfBytes/4; farAhead {
		o.yieldedAt = s.shelved
	}
	return decoded, farAhead
}
