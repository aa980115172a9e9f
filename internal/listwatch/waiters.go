package listwatch

import (
	"maps"
	"slices"
	"sync"

	"github.com/safeinformer/safeinformer/internal/coalesce"
)

// waiter is one call of WaitForFresh.
type waiter struct {
	since coalesce.Moment
	// answered is closed when a list that began during the call has reached the sink.
	answered chan struct{}
}

func (w *waiter) isAnswered() bool {
	select {
	case <-w.answered:
		return true
	default:
		return false
	}
}

// waiters are the calls of WaitForFresh that no list has answered. A list that begins
// while there are any asks for the server's latest state, and so answers them all.
type waiters struct {
	mu sync.Mutex
	// needsList has every waiter, and says whether nothing but a list will do for it.
	needsList map[*waiter]bool
	// interrupt ends the watch or the delay that Run is in. It is nil if there is none.
	interrupt func()
}

func (ws *waiters) join(since coalesce.Moment) *waiter {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := &waiter{since: since, answered: make(chan struct{})}
	ws.needsList[w] = false
	return w
}

// leave returns how many waiters are left.
func (ws *waiters) leave(w *waiter) int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.needsList, w)
	return len(ws.needsList)
}

func (ws *waiters) all() []*waiter {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.Collect(maps.Keys(ws.needsList))
}

// answer releases those that all returned when a list began.
func (ws *waiters) answer(answered []*waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range answered {
		delete(ws.needsList, w)
		close(w.answered)
	}
}

// askForList makes Run list for w, unless it just has.
func (ws *waiters) askForList(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.isAnswered() {
		return
	}
	ws.needsList[w] = true
	if ws.interrupt != nil {
		ws.interrupt()
	}
}

func (ws *waiters) listWanted() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(ws.needsList)), true)
}

// onListWanted has interrupt called when a waiter needs a list, until the returned
// function is called.
func (ws *waiters) onListWanted(interrupt func()) (stop func()) {
	ws.setInterrupt(interrupt)
	if ws.listWanted() {
		interrupt()
	}
	return func() { ws.setInterrupt(nil) }
}

func (ws *waiters) setInterrupt(interrupt func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.interrupt = interrupt
}
