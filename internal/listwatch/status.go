package listwatch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Error is a failed list or watch. Package reflector exports it, so it must not change.
type Error struct {
	// Verb is "list" or "watch".
	Verb string
	// Resource is [Options.Description].
	Resource string
	Err      error
}

func (e *Error) Error() string { return fmt.Sprintf("failed to %s %s: %v", e.Verb, e.Resource, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Status is what a [Loop] is doing.
type Status struct {
	// Watching says that a watch is open. After watches that failed as soon as they
	// opened, it must also have brought something or lasted a second.
	Watching bool
	// Down is when the last working watch ended, or an optional resource stopped
	// getting a 404. It is zero while Watching, and before the first list or 404.
	Down time.Time
	// Err is the last failure since then, or nil.
	Err *Error
	// Polling says that the server allows lists and refuses watches.
	Polling bool
	// Missing says that the last list got a 404.
	Missing bool
	// LastContact is when the server last sent a list, an event or a bookmark, or
	// accepted a watch.
	LastContact time.Time

	// Lists counts the lists that were finished.
	Lists int
	// Restored says that the server has been found to have gone back since the last of them.
	Restored bool
	// Listing says that a list is on its way in, and Received how much of it has come.
	Listing  bool
	Received int
	// SetAside has the objects that [Tuning.SetAside] keeps out, by key.
	SetAside map[string]error

	// GlobalScheme is why a real server's replies are decoded with the clientset's global
	// scheme. It is empty if they are not, or if a caller's ListerWatcher decodes them.
	GlobalScheme string
	// Fake says that the source is one, so its objects can change and keep their versions.
	Fake bool

	// ProofErr is why freshness cannot be proved, and ProofFailedFor for how long that has been
	// tried. They are cleared by a proof, or some time after the last try.
	ProofErr       *Error
	ProofFailedFor time.Duration
}

// HasNoWatch reports whether the loop is polling a resource that nobody can watch.
func (s Status) HasNoWatch() bool {
	return s.Polling && s.Err != nil && apierrors.IsMethodNotSupported(s.Err)
}

// IsForbidden reports whether the last failure was a 403.
func (s Status) IsForbidden() bool { return s.Err != nil && apierrors.IsForbidden(s.Err) }

// proofErrorLife is longer than the back-off between the tries of one wait.
const proofErrorLife = 75 * time.Second

// health is the record behind Status.
type health struct {
	// These change with every object, so they take no lock.
	contact  atomic.Int64 // since origin, plus one; zero for never
	received atomic.Int64
	origin   time.Time

	mu     sync.Mutex
	status Status
	opened time.Time // of the open watch; zero if there is none
	// history is the one that the last list belongs to, or nil.
	history context.Context
	// flapping says that the last watch was accepted, and came to nothing.
	flapping bool
	// firstProof and lastProof are those that failed. retrying counts the waits that will try again.
	firstProof, lastProof time.Time
	retrying              int
}

// snapshot returns the status, but for the objects that are set aside.
func (h *health) snapshot() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.status
	if h.watchingLocked() {
		s.Watching, s.Down, s.Err, s.Polling = true, time.Time{}, nil, false
	}
	switch {
	case s.ProofErr == nil || time.Since(h.lastProof) > proofErrorLife:
		s.ProofErr = nil
	case h.retrying > 0:
		s.ProofFailedFor = time.Since(h.firstProof)
	default:
		s.ProofFailedFor = h.lastProof.Sub(h.firstProof)
	}
	s.Restored = h.history != nil && h.history.Err() != nil
	s.LastContact, s.Received = h.lastContact(), int(h.received.Load())
	return s
}

func (h *health) heard() { h.contact.Store(int64(time.Since(h.origin)) + 1) }

func (h *health) lastContact() time.Time {
	if since := h.contact.Load(); since != 0 {
		return h.origin.Add(time.Duration(since - 1))
	}
	return time.Time{}
}

func (h *health) watchingLocked() bool {
	return !h.opened.IsZero() && (!h.flapping || time.Since(h.opened) >= shortWatch)
}

func (h *health) edit(change func(*Status)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.status)
}

// proved notes how a try at a freshness proof went.
func (h *health) proved(failure *Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.ProofErr == nil || time.Since(h.lastProof) > proofErrorLife {
		h.firstProof = time.Now()
	}
	h.status.ProofErr, h.lastProof = failure, time.Now()
}

// retryProof notes a wait that goes on after a failure, until done is called.
func (h *health) retryProof() (done func()) {
	h.edit(func(*Status) { h.retrying++ })
	return func() { h.edit(func(*Status) { h.retrying-- }) }
}

// listed notes a finished list. That ends the refusal of an optional namespace, unless it is
// only the watch that is refused.
func (h *health) listed(history context.Context, optionalNamespace bool) {
	h.heard()
	h.edit(func(s *Status) {
		h.history = history
		s.Lists++
		if s.Lists == 1 || s.Missing {
			s.Down = time.Now()
		}
		if optionalNamespace && s.IsForbidden() && !s.Polling {
			s.Err, s.Down = nil, time.Now()
		}
		s.Missing = false
	})
}

// watchOpened notes an open watch. One that has just brought a list is proven.
func (h *health) watchOpened(proven bool) {
	h.heard()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.opened, h.flapping = time.Now(), h.flapping && !proven
}

func (h *health) watchProven() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.flapping = false
}

// watchClosed notes the end of the open watch, and whether that was a failure.
func (h *health) watchClosed(cameToNothing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.opened.IsZero() {
		return
	}
	if h.watchingLocked() {
		h.status.Down, h.status.Err, h.status.Polling = time.Now(), nil, false
	}
	h.opened, h.flapping = time.Time{}, cameToNothing
}
