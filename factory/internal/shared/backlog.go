package shared

import "sync"

// DefaultBacklog is how many updates may wait for a handler before they merge.
const DefaultBacklog = 4096

func (i *Informer) bound() int {
	if bound := i.backlog.Load(); bound != 0 {
		return int(bound)
	}
	return DefaultBacklog
}

type verb uint8

const (
	added verb = iota
	updated
	deleted
)

// notification is one call of a handler.
type notification struct {
	key         string
	old, object any
	verb        verb
	// initial marks an add from the first list, or from a late handler's replay.
	initial bool
}

// keptCapacity is where a backlog's own buffer stops growing. An empty backlog holds
// on to no other.
const keptCapacity = 2 * burstBatch

// burstBuffer takes over from that one. Growing a buffer for each burst would cost
// more than delivering it does, so these are shared until they are collected.
type burstBuffer [DefaultBacklog]notification

var burstBuffers = sync.Pool{New: func() any { return new(burstBuffer) }}

// backlog is the queue of calls that one handler has yet to get.
//
// While bound updates are waiting, a further update is folded into the last
// waiting add or update of its object, if there is one. That keeps its verb and
// its old object, which is the last that the handler will have seen.
type backlog struct {
	queue   []notification
	own     []notification // kept while queue is a larger buffer
	head    int            // in queue, of the oldest
	dropped int            // notifications that were before queue[0]
	updates int
	// last finds each object's latest notification, as dropped plus its index. It
	// exists only from the time the bound is reached until the queue is empty.
	last map[string]int
}

func (b *backlog) len() int { return len(b.queue) - b.head }

// push adds n. A bound below zero is no bound.
func (b *backlog) push(n notification, bound int) {
	if n.verb == updated {
		if bound >= 0 && b.updates >= bound && b.merge(n) {
			return
		}
		b.updates++
	}
	if b.last != nil {
		b.last[n.key] = b.dropped + len(b.queue)
	}
	if len(b.queue) == cap(b.queue) && len(b.queue) >= keptCapacity {
		b.move()
	}
	b.queue = append(b.queue, n)
}

// move puts what is waiting in a buffer of at least twice its size.
func (b *backlog) move() {
	old := b.queue
	if room := 2 * b.len(); room > len(burstBuffer{}) {
		b.queue = make([]notification, 0, room)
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
func recycle(queue []notification) {
	if cap(queue) == len(burstBuffer{}) {
		burstBuffers.Put((*burstBuffer)(queue[:cap(queue)]))
	}
}

func (b *backlog) merge(update notification) bool {
	if b.last == nil {
		b.last = map[string]int{}
		for i := b.head; i < len(b.queue); i++ {
			b.last[b.queue[i].key] = b.dropped + i
		}
	}
	position, waiting := b.last[update.key]
	if !waiting || b.queue[position-b.dropped].verb == deleted {
		return false
	}
	b.queue[position-b.dropped].object = update.object
	return true
}

func (b *backlog) pop() (notification, bool) {
	if b.len() == 0 {
		return notification{}, false
	}
	n := b.queue[b.head]
	b.queue[b.head] = notification{}
	if position, ok := b.last[n.key]; ok && position == b.dropped+b.head {
		delete(b.last, n.key)
	}
	b.head++
	if n.verb == updated {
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
	return n, true
}
