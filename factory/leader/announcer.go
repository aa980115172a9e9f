package leader

import "sync"

// announcer calls Config.OnNewLeader, in order and without making its caller wait.
type announcer struct {
	callback func(identity string)

	mu   sync.Mutex
	last string
	// delivered is closed when the latest call has returned. It is nil before the first.
	delivered chan struct{}
}

// saw announces holder, unless it is empty or was the last to be announced.
func (a *announcer) saw(holder string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.callback == nil || holder == "" || holder == a.last {
		return
	}
	previous, delivered := a.delivered, make(chan struct{})
	a.last, a.delivered = holder, delivered
	go func() {
		defer close(delivered)
		if previous != nil {
			<-previous
		}
		a.callback(holder)
	}()
}

// forget makes the next holder count as new.
func (a *announcer) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = ""
}
