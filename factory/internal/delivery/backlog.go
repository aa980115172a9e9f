package delivery

import (
	"sync"

	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// defaultBound is how many updates may wait for a handler before they merge.
const defaultBound = 4096

// keptCapacity is the size at which a backlog's own buffer stops growing. That buffer
// is the only one that an empty backlog keeps.
const keptCapacity = 2 * burstBatch

// burstBuffer holds a backlog that has outgrown its own buffer. They are pooled, since
// growing a buffer for each burst would cost more than delivering the burst.
type burstBuffer [defaultBound]store.Delta

var burstBuffers = sync.Pool{New: func() any { return new(burstBuffer) }}

// backlog is the queue of calls that one handler has yet to get.
//
// While bound updates are waiting, a further update is folded into the last
// waiting add or update of its object, if there is one. That keeps its type and
// its old object, which is the last that the handler will have seen.
type backlog struct {
	queue   []store.Delta
	own     []store.Delta // kept while queue is a larger buffer
	head    int           // in queue, of the oldest
	dropped int           // notifications that were before queue[0]
	updates int
	// last finds each object's latest notification, as dropped plus its index. It
	// exists only from the time the bound is reached until the queue is empty.
	last map[string]int
}

func (b *backlog) len() int { return len(b.queue) - b.head }

// drop empties the backlog.
func (b *backlog) drop() {
	waiveAll(b.queue[b.head:])
	*b = backlog{}
}

// pushAll is push for each delta. A batch of which nothing can merge is copied whole.
func (b *backlog) pushAll(deltas []store.Delta, bound int) {
	if len(deltas) > burstBatch || b.last != nil || (bound >= 0 && b.updates+len(deltas) > bound) {
		for _, n := range deltas {
			b.push(n, bound)
		}
		return
	}
	for i := range deltas {
		if deltas[i].Type == store.Updated {
			b.updates++
		}
	}
	b.append(deltas...)
}

// push adds n. A bound below zero is no bound.
func (b *backlog) push(n store.Delta, bound int) {
	if n.Type == store.Updated {
		if bound >= 0 && b.updates >= bound && b.merge(n) {
			return
		}
		b.updates++
	}
	if b.last != nil {
		b.last[n.Key] = b.dropped + len(b.queue)
	}
	b.append(n)
}

// append takes a batch at most, for which move always makes room.
func (b *backlog) append(deltas ...store.Delta) {
	if len(b.queue)+len(deltas) > cap(b.queue) && cap(b.queue) >= keptCapacity {
		b.move()
	}
	b.queue = append(b.queue, deltas...)
}

// move puts what is waiting in a buffer of at least twice its size.
func (b *backlog) move() {
	old := b.queue
	if room := 2 * b.len(); room > len(burstBuffer{}) {
		b.queue = make([]store.Delta, 0, room)
	} else {
		b.queue = burstBuffers.Get().(*burstBuffer)[:0]
	}
	b.queue = append(b.queue, old[b.head:]...)
	clear(old[b.head:])
	b.dropped, b.head = b.dropped+b.head, 0
	if recycle(old); b.own == nil {
		b.own = old[:0]
	}
}

// recycle takes a buffer that has been cleared.
func recycle(queue []store.Delta) {
	if cap(queue) == len(burstBuffer{}) {
		burstBuffers.Put((*burstBuffer)(queue[:cap(queue)]))
	}
}

func (b *backlog) merge(update store.Delta) bool {
	if b.last == nil {
		b.last = map[string]int{}
		for i := b.head; i < len(b.queue); i++ {
			b.last[b.queue[i].Key] = b.dropped + i
		}
	}
	position, waiting := b.last[update.Key]
	if !waiting || b.queue[position-b.dropped].Type.IsDelete() {
		return false
	}
	merged := &b.queue[position-b.dropped]
	waive(merged.Object)
	waive(update.Old)
	merged.Object = update.Object
	return true
}

// pop moves the oldest notification to n, or else clears n. Returning it, through each caller,
// would cost more than the rest of the work.
func (b *backlog) pop(n *store.Delta) (found bool) {
	if b.len() == 0 {
		*n = store.Delta{}
		return false
	}
	*n = b.queue[b.head]
	b.queue[b.head] = store.Delta{}
	if b.last != nil && b.last[n.Key] == b.dropped+b.head {
		delete(b.last, n.Key)
	}
	b.head++
	if n.Type == store.Updated {
		b.updates--
	}

	switch {
	case b.len() == 0 && b.own != nil:
		recycle(b.queue)
		*b = backlog{queue: b.own}
	case b.len() == 0:
		*b = backlog{queue: b.queue[:0]}
	case b.head > len(burstBuffer{}) && b.head > 4*b.len():
		// The handler may never catch up, so the spent part is given back now.
		b.move()
	}
	return true
}
