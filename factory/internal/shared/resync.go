package shared

import (
	"context"
	"time"
)

// minResync is the shortest period that a handler can have.
const minResync = time.Second

// scheduleResyncLocked grants a new handler its period, by client-go's rules.
func (i *Informer) scheduleResyncLocked(l *listener, asked time.Duration) {
	if asked <= 0 || i.resyncCheck == 0 {
		return
	}
	l.resync = max(asked, minResync)
	if i.current == nil {
		i.resyncCheck = min(i.resyncCheck, l.resync)
	}
	l.resync = max(l.resync, i.resyncCheck)
	l.nextResync = time.Now().Add(l.resync)
}

// resyncLoop is a task of each run. The schedule belongs to the informer, or
// restarts that come more often than the period would starve it.
func (i *Informer) resyncLoop(ctx context.Context) {
	select {
	case <-i.synced:
	case <-ctx.Done():
		return
	}
	for {
		select {
		case <-time.After(i.untilResyncCheck()):
			i.resyncDue()
		case <-ctx.Done():
			return
		}
	}
}

func (i *Informer) untilResyncCheck() time.Duration {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.nextCheck.IsZero() {
		i.nextCheck = time.Now().Add(i.resyncCheck)
	}
	return time.Until(i.nextCheck)
}

func (i *Informer) resyncDue() {
	i.changes.Lock()
	defer i.changes.Unlock()
	due := i.takeDueListeners()
	if len(due) == 0 {
		return
	}
	updates := i.snapshot(updated)
	for _, l := range due {
		l.push(i.bound(), updates)
	}
}

func (i *Informer) takeDueListeners() (due []*listener) {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := time.Now()
	i.nextCheck = now.Add(i.resyncCheck)
	for _, l := range *i.listeners.Load() {
		if l.resync > 0 && !now.Before(l.nextResync) {
			l.nextResync = now.Add(l.resync)
			due = append(due, l)
		}
	}
	return due
}
