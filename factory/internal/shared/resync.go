package shared

import (
	"context"
	"time"
)

// minResync is the shortest period that a handler can have.
const minResync = time.Second

// scheduleResyncLocked grants a handler its period, by client-go's rules. If
// flexible, the checks come as often as the handler needs.
func (i *Informer) scheduleResyncLocked(l *listener, asked time.Duration, flexible bool) {
	if l.resync = 0; asked <= 0 || i.resyncCheck == 0 {
		return
	}
	l.resync = max(asked, minResync)
	if flexible {
		i.resyncCheck = min(i.resyncCheck, l.resync)
	}
	l.resync = max(l.resync, i.resyncCheck)
	l.nextResync = time.Now().Add(l.resync)
}

// changeResyncLocked sets a new default period. A handler that has been granted one
// of its own keeps it.
func (i *Informer) changeResyncLocked(period time.Duration) {
	i.resyncCheck, i.nextCheck = max(period, 0), time.Time{}
	listeners := *i.listeners.Load()
	for _, l := range listeners {
		if l.ownResync != nil && l.resync > 0 && (i.resyncCheck == 0 || l.resync < i.resyncCheck) {
			i.resyncCheck = l.resync
		}
	}
	for _, l := range listeners {
		if l.ownResync == nil {
			i.scheduleResyncLocked(l, period, true)
		} else if l.resync == 0 {
			i.scheduleResyncLocked(l, *l.ownResync, true)
		}
	}
	if i.runningLocked() {
		i.startResyncLocked()
	}
}

// startResyncLocked starts a loop in place of any that this run has. The schedule
// belongs to the informer, or restarts that come more often than the period would
// starve it.
func (i *Informer) startResyncLocked() {
	s := i.current
	if s.endResync != nil {
		s.endResync()
	}
	if i.resyncCheck > 0 {
		ctx, end := context.WithCancel(s.Context())
		s.endResync = end
		s.Go("the resync of "+i.description, func(context.Context) { i.resyncLoop(ctx) })
	}
}

func (i *Informer) resyncLoop(ctx context.Context) {
	select {
	case <-i.synced:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		select {
		case <-time.After(i.untilResyncCheck()):
			i.resyncDue()
		case <-ctx.Done():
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
		l.push(i.bound(), updates, false)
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
