package listwatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// Status is what a [Loop] is doing.
type Status struct {
	// Condition says whether the loop has its answer from the server, and what that is.
	Condition retry.Condition

	// Watching says that a watch is open. After watches that failed as soon as they
	// opened, it must also have brought something or lasted a second.
	Watching bool
	// Presumed says that the server has yet to answer that watch, though it has answered a request beside it.
	Presumed bool
	// Down is when the last working watch ended, or an optional resource stopped
	// getting a 404. It is zero while Watching, and before the first list or 404.
	Down time.Time
	// Err is the last failure since then, or nil.
	Err *retry.Error
	// InOutage says that Err is part of an outage, which has been logged once for all loops.
	InOutage bool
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
	ProofErr       *retry.Error
	ProofFailedFor time.Duration
	// ProofFailedAt is when a proof last got ProofErr.
	ProofFailedAt time.Time
}

// HasNoWatch reports whether the loop is polling a resource that nobody can watch.
func (s Status) HasNoWatch() bool { return s.Condition.State == retry.Unwatchable }

// proofErrorLife is longer than the back-off between the tries of one wait.
const proofErrorLife = 75 * time.Second

// health is the record behind Status.
type health struct {
	tuner    *tuner
	failures *Failures // may be nil
	// These change with every object, so they take no lock.
	contact  atomic.Int64 // since origin, plus one; zero for never
	received atomic.Int64
	listing  atomic.Bool
	// streamed says that the server has finished a streamed list.
	streamed atomic.Bool
	origin   time.Time

	mu       sync.Mutex
	attempts retry.Health
	// These qualify a failure and an open watch, as in [Status].
	inOutage, presumed bool
	// These describe the source of the latest run.
	globalScheme string
	fake         bool
	// restore ends if the server is found to have gone back since the last list. It is nil before the first.
	restore context.Context
	// proofErr is the last failure of a proof. firstProof and lastProof are the times of
	// those that failed, and retrying counts the waits that will try again.
	proofErr              *retry.Error
	firstProof, lastProof time.Time
	retrying              int
}

// snapshot returns the status, but for the objects that are set aside.
func (h *health) snapshot() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := &h.attempts
	s := Status{
		Condition: a.Condition(h.tuner.policy(), time.Now()), Missing: a.Missing, Lists: a.Lists,
		Restored: h.restore != nil && h.restore.Err() != nil,
		Listing:  h.listing.Load(), Received: int(h.received.Load()), GlobalScheme: h.globalScheme, Fake: h.fake,
	}
	if s.Watching = s.Condition.State == retry.Watching; !s.Watching {
		s.Down, s.Err, s.Polling = a.Down, a.Err, a.Polling
		s.InOutage = h.inOutage && a.Err != nil
	}
	s.Presumed = s.Watching && h.presumed
	if since := h.contact.Load(); since != 0 {
		s.LastContact = h.origin.Add(time.Duration(since - 1))
	}
	if h.proofErr != nil && time.Since(h.lastProof) <= proofErrorLife {
		s.ProofErr, s.ProofFailedFor, s.ProofFailedAt = h.proofErr, h.lastProof.Sub(h.firstProof), h.lastProof
		if h.retrying > 0 {
			s.ProofFailedFor = time.Since(h.firstProof)
		}
	}
	return s
}

func (h *health) heard() { h.contact.Store(int64(time.Since(h.origin)) + 1) }

// edit calls change under the lock.
func (h *health) edit(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *health) runBegan(can source.Abilities) {
	h.edit(func() { h.attempts.Err, h.globalScheme, h.fake = nil, can.GlobalScheme, !can.Resumes })
}

func (h *health) failed(o retry.Outcome, failure *retry.Error, policy retry.Policy, inOutage bool) {
	h.edit(func() {
		h.attempts.Failed(o, failure, policy, time.Now())
		h.inOutage = inOutage
	})
}

func (h *health) listed(restore context.Context) {
	h.heard()
	h.edit(func() {
		h.restore = restore
		h.attempts.Listed(h.tuner.policy(), time.Now())
	})
}

// watchOpened returns how long the watch must last to count as working.
func (h *health) watchOpened(broughtSomething bool) (trial time.Duration) {
	h.heard()
	h.edit(func() { trial, h.presumed = h.attempts.WatchOpened(broughtSomething, time.Now()), false })
	return trial
}

// watchPresumedOpen notes a watch whose headers a proxy seems to be holding.
func (h *health) watchPresumedOpen() {
	h.heard()
	h.edit(func() {
		h.attempts.WatchOpened(true, time.Now())
		h.presumed = true
	})
}

func (h *health) watchClosed(cameToNothing bool) {
	h.edit(func() { h.attempts.WatchClosed(cameToNothing, time.Now()) })
}

// proved notes how a try at a freshness proof went.
func (h *health) proved(failure *retry.Error) {
	if failure != nil {
		h.failures.Add(failure)
	}
	h.edit(func() {
		if h.proofErr == nil || time.Since(h.lastProof) > proofErrorLife {
			h.firstProof = time.Now()
		}
		h.proofErr, h.lastProof = failure, time.Now()
	})
}

// retryProof notes a wait that goes on after a failure, until done is called.
func (h *health) retryProof() (done func()) {
	h.edit(func() { h.retrying++ })
	return func() { h.edit(func() { h.retrying-- }) }
}
