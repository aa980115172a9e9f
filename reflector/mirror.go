package reflector

import (
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

// mirror is the sink, and what is known about how current it is. Run writes
// through it and WaitForFresh reads it, so the two agree on which version the
// contents have.
type mirror struct {
	sink Sink
	// seen is the latest version, readable without the lock. It may be just ahead
	// of the sink.
	seen atomic.Pointer[string]

	mu      sync.Mutex
	changed chan struct{} // closed at the next change; nil if nobody waits
	source  Source        // of the latest run
	listed  bool
	listing bool
	// applied is the version from which a watch brings exactly what the sink lacks.
	applied string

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
func (m *mirror) attach(source Source) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.source = source
	return isVersion(m.applied)
}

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
	}
	list.reset()
	if m.listed {
		list.stored = m.sink
	}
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

func (m *mirror) replace(list *staging) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen.Store(new(list.version))
	m.sink.Replace(list.finish(), list.version)
	list.items = nil // The watch that follows would pin them.
	m.listed, m.listing, m.applied = true, false, list.version
	m.proven, m.passing = "", nil
	m.answered = list.ticket
	m.broadcastLocked()
}

func (m *mirror) apply(event Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	version, key := event.Item.Stamp.Version, event.Item.Key
	passing := m.proven != "" && reached(m.proven, version)
	// A watch from no version starts with the collection as adds, in any order.
	m.advanceLocked(version, isVersion(m.applied) || event.Type != watch.Added)

	switch {
	case !passing:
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

func (m *mirror) bookmark(version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advanceLocked(version, true)
	m.sink.Bookmark(version)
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
