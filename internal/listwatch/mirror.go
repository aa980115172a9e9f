package listwatch

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

// mirror is the sink, and what is known about how current it is. Run writes
// through it and WaitForFresh reads it, so the two agree on which version the
// contents have.
type mirror struct {
	sink  Sink
	aside aside
	// seen is the latest version, readable without the lock. It may be just ahead
	// of the sink.
	seen atomic.Pointer[string]

	mu      sync.Mutex
	changed chan struct{} // closed at the next change; nil if nobody waits
	source  Source        // of the latest run
	runErr  func() error  // the Err of its context; nil before the first
	listed  bool
	listing bool
	// absent says that the last list found that an optional resource is not there.
	absent bool
	prints prints
	// applied is the version from which a watch brings exactly what the sink lacks.
	applied string
	// more says that the sink's last event promised another.
	more bool

	// Calls of WaitForFresh are numbered. A list that begins while any is waiting
	// asks for the latest state, and so answers all that came before it.
	tickets, answered uint64
	waiters           int
	// wanted is the last ticket that nothing but a list can answer.
	wanted    uint64
	interrupt func() // ends the open watch; nil if there is none

	// proven is a version beyond applied at which the contents are known to be
	// right. Until then the watch can bring only objects that came and went, and
	// passing holds their events so that the store never shows them.
	proven  string
	passing map[string][]Event
}

// isVersion reports whether v names a state, rather than "any" or "latest".
func isVersion(v string) bool { return v != "" && v != "0" }

// orderable reports whether v can be compared with other versions.
func orderable(v string) bool { return reached(v, v) }

// reached reports whether version v is known to be target or later.
func reached(v, target string) bool {
	order, err := resourceversion.CompareResourceVersion(v, target)
	return err == nil && order >= 0
}

func (m *mirror) version() string {
	if v := m.seen.Load(); v != nil {
		return *v
	}
	return ""
}

func (m *mirror) broadcastLocked() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// attach notes the source of a new run, and reports whether there is a version
// to resume from.
func (m *mirror) attach(ctx context.Context, source Source) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.source, m.runErr = source, ctx.Err
	m.broadcastLocked()
	return isVersion(m.applied) && !m.absent
}

// provableLocked reports whether there is something to prove fresh, and a source
// to do it with. That of an ended run may have credentials that were withdrawn.
func (m *mirror) provableLocked() bool { return (m.listed || m.absent) && m.runErr() == nil }

func (m *mirror) resumePoint() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.applied
}

func (m *mirror) beginList(latest, forWaiter bool) *staging {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listing = true
	list := &staging{
		ticket:        m.tickets,
		mustBeLatest:  latest || m.waiters > 0 || m.wanted > m.answered,
		trustContents: forWaiter,
		stored:        m.sink,
		known:         m.prints.keys(m.sink),
	}
	list.reset()
	switch {
	case list.mustBeLatest:
	case m.proven != "":
		list.notOlderThan = m.proven
	case isVersion(m.applied):
		list.notOlderThan = m.applied
	}
	return list
}

// endList follows every beginList, whether or not the list was finished.
func (m *mirror) endList() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.listing {
		m.listing = false
		m.broadcastLocked()
	}
}

// notServed notes that a list got a 404. For an optional resource, that is an
// answer to those who wait.
func (m *mirror) notServed(list *staging, optional bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.absent = optional; optional {
		m.answered = list.ticket
	}
}

// The methods that write do nothing once ctx has ended. They check it under the
// lock, so that cancelling a run and taking the lock puts an end to its writes.

func (m *mirror) replace(ctx context.Context, list *staging, first func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	first()
	m.seen.Store(new(list.version))
	m.aside.replace(list.flaws)
	m.sink.Replace(list.finish(), list.version)
	m.listed, m.listing, m.absent, m.applied = true, false, false, list.version
	m.proven, m.passing, m.prints = "", nil, list.prints
	m.answered = list.ticket
	m.broadcastLocked()
	return nil
}

func (m *mirror) apply(ctx context.Context, event Event, fingerprint uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m.applyLocked(event, fingerprint)
	return nil
}

func (m *mirror) applyLocked(event Event, fingerprint uint64) {
	version, key := event.Item.Stamp.Version, event.Item.Key
	passing := m.proven != "" && reached(m.proven, version)
	// A watch from no version starts with the collection as adds, in any order.
	m.advanceLocked(version, isVersion(m.applied) || event.Type != watch.Added)
	m.aside.remove(key)

	switch {
	case !passing:
		if event.Type == watch.Deleted {
			fingerprint = 0
		}
		m.prints.put(event.Item, fingerprint)
		m.more = event.More
		m.sink.Apply(event)
	case event.Type == watch.Deleted:
		m.sink.Announce(append(m.passing[key], event))
		delete(m.passing, key)
	default:
		if m.passing == nil {
			m.passing = map[string][]Event{}
		}
		m.passing[key] = append(m.passing[key], event)
	}
}

// setAside takes an event whose object is flawed. If it is a deletion, the last
// good version stands in for the object.
func (m *mirror) setAside(ctx context.Context, kind watch.EventType, f *flaw) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	last, known := m.sink.Get(f.key)
	if life := m.passing[f.key]; len(life) > 0 {
		last, known = life[len(life)-1].Item, true
	}
	switch {
	case kind != watch.Deleted:
		m.aside.put(f)
	case known:
		last.Stamp = f.stamp
		m.applyLocked(Event{Type: watch.Deleted, Item: last}, 0)
	default:
		m.aside.remove(f.key)
	}
	m.advanceLocked(f.stamp.Version, isVersion(m.applied))
	m.sink.Bookmark(m.applied)
	return nil
}

func (m *mirror) bookmark(ctx context.Context, version string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	m.advanceLocked(version, true)
	m.sink.Bookmark(version)
	return nil
}

// endBurst tells the sink that the event which it was promised is not for it.
func (m *mirror) endBurst(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.more && ctx.Err() == nil {
		m.sink.Bookmark(m.applied)
	}
	m.more = false
}

func (m *mirror) advanceLocked(version string, resumable bool) {
	if version != "" && resumable {
		m.seen.Store(&version)
		m.applied = version
		if m.proven != "" && reached(version, m.proven) {
			m.proven = ""
		}
	}
	m.broadcastLocked()
}

func (m *mirror) relistWanted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.wanted > m.answered
}

// onRelistWanted arranges for interrupt to be called when a waiter needs a list,
// until the returned function is called.
func (m *mirror) onRelistWanted(interrupt func()) (stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interrupt = interrupt
	if m.wanted > m.answered {
		interrupt()
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.interrupt = nil
	}
}
