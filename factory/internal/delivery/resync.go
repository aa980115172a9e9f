package delivery

import (
	"context"
	"time"
)

// minResync is the shortest period that a handler can have.
const minResync = time.Second

// resyncSchedule says when to check whether any handler is due a resync. It outlives a
// run, or restarts that come more often than the period would starve it.
type resyncSchedule struct {
	period     time.Duration // for handlers that have none of their own
	checkEvery time.Duration // zero for never
	nextCheck  time.Time

	loop    func(context.Context) // makes the checks; nil until the first run
	endLoop context.CancelFunc
}

// handlerResync is one handler's part of the schedule.
type handlerResync struct {
	own     *time.Duration // what it asked for, or nil
	granted time.Duration  // zero for none
	next    time.Time
}

// grant gives a handler its period, by client-go's rules. If flexible, the checks come as
// often as the handler needs.
func (s *resyncSchedule) grant(h *handlerResync, asked time.Duration, flexible bool) {
	h.granted = 0
	if asked <= 0 || s.checkEvery == 0 {
		return
	}
	asked = max(asked, minResync)
	if flexible {
		s.checkEvery = min(s.checkEvery, asked)
	}
	h.granted = max(asked, s.checkEvery)
	h.next = time.Now().Add(h.granted)
}

// setPeriod changes the default. A handler that has been granted its own period keeps it.
func (s *resyncSchedule) setPeriod(period time.Duration, all []*Registration) {
	s.period, s.checkEvery, s.nextCheck = period, max(period, 0), time.Time{}
	for _, r := range all {
		if h := r.resync; h.own != nil && h.granted > 0 && (s.checkEvery == 0 || h.granted < s.checkEvery) {
			s.checkEvery = h.granted
		}
	}
	for _, r := range all {
		if h := &r.resync; h.own == nil {
			s.grant(h, period, true)
		} else if h.granted == 0 {
			s.grant(h, *h.own, true)
		}
	}
}

func (h *Handlers) restartResyncLocked() {
	if h.resync.endLoop != nil {
		h.resync.endLoop()
	}
	if loop := h.resync.loop; loop != nil && h.resync.checkEvery > 0 {
		ctx, end := context.WithCancel(h.current.Context())
		h.resync.endLoop = end
		h.current.Go("the resync of "+h.description, func(context.Context) { loop(ctx) })
	}
}

func (h *Handlers) untilResyncCheck() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.resync.nextCheck.IsZero() {
		h.resync.nextCheck = time.Now().Add(h.resync.checkEvery)
	}
	return time.Until(h.resync.nextCheck)
}

// takeDue returns the handlers that are due a resync, and schedules their next.
func (h *Handlers) takeDue() (due []*Registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.resync.nextCheck = now.Add(h.resync.checkEvery)
	for _, r := range h.All() {
		if r.resync.granted > 0 && !now.Before(r.resync.next) {
			r.resync.next = now.Add(r.resync.granted)
			due = append(due, r)
		}
	}
	return due
}
