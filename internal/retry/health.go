package retry

import "time"

// Health is what the attempts of one stream add up to. The zero value has seen none.
type Health struct {
	// Lists counts the lists that were finished.
	Lists int
	// Down is when the last working watch ended, or the stream stopped being excused.
	Down time.Time
	// Err is the last failure since then, or nil.
	Err *Error
	// Polling says that the server allows lists and refuses watches.
	Polling bool
	// Missing says that the last list got a 404.
	Missing bool

	// countsFrom is when the open watch counts as working. It is zero if none is open.
	countsFrom time.Time
	// flapping says that the last watch was accepted, and came to nothing.
	flapping bool
}

func (h *Health) watching(now time.Time) bool {
	return !h.countsFrom.IsZero() && !now.Before(h.countsFrom)
}

// Condition works out the stream's state, and returns what the policy makes of it.
func (h *Health) Condition(policy Policy, now time.Time) Condition {
	state := Syncing
	if h.Err != nil {
		state = StateAfter(h.Err, h.Polling)
	}
	switch {
	case h.watching(now):
		state = Watching
	case h.Missing && (state == Syncing || state == Failing):
		state = NotInstalled
	case !h.Missing && state == NotInstalled:
		state = Failing // Only a list can say so. A resource may be served without watches.
	case state == Syncing && h.Polling:
		state = Polling
	case state == Syncing && h.Lists > 0:
		state = Listed
	}
	return policy.Condition(state, h.Lists > 0)
}

// Failed notes an outcome that its plan counts as a failure.
func (h *Health) Failed(o Outcome, failure *Error, policy Policy, now time.Time) {
	before := h.Condition(policy, now)
	h.Err = failure
	if o.lists() {
		h.Missing = Classify(o.Err) == Missing
	}
	h.Polling = o.Step == Watch && !o.Opened && Classify(o.Err) == Rejected && (o.AfterList || h.Polling)
	after := h.Condition(policy, now)
	if (before.Excused && !after.Excused) || (o.AfterList && after.State == Unwatchable) {
		h.Down = now
	}
}

// Listed notes a finished list, which ends the failures of earlier lists.
func (h *Health) Listed(policy Policy, now time.Time) {
	before := h.Condition(policy, now)
	refusalIsOver := before.Excused && before.State == Forbidden
	if h.Lists++; h.Lists == 1 || h.Missing || refusalIsOver {
		h.Down = now
	}
	if refusalIsOver || (h.Err != nil && h.Err.Verb == "list") {
		h.Err = nil
	}
	h.Missing = false
}

// WatchOpened notes an open watch, and returns how long it must last to count as working. That
// is no time at all, unless the last one came to nothing and this one has brought nothing.
func (h *Health) WatchOpened(broughtSomething bool, now time.Time) (trial time.Duration) {
	if h.flapping && !broughtSomething {
		trial = shortWatch
	}
	h.countsFrom = now.Add(trial)
	return trial
}

// WatchClosed notes the end of the open watch, if there is one.
func (h *Health) WatchClosed(cameToNothing bool, now time.Time) {
	if h.countsFrom.IsZero() {
		return
	}
	if h.watching(now) {
		h.Down, h.Err, h.Polling = now, nil, false
	}
	h.countsFrom, h.flapping = time.Time{}, cameToNothing
}
