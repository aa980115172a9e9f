package apitest

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Mirror is a handler that rebuilds the collection from its calls, and notes
// every call that does not follow from the earlier ones. That includes any that
// is made twice.
type Mirror struct {
	// Hook, if set, is called at the end of each call.
	Hook func()
	// Scoped allows an object to come back, as it may under a selector or a reload.
	Scoped bool

	mu      sync.Mutex
	calling bool
	cacti   map[string]*gardenv1.Cactus
	// last has the latest deletion of each name.
	last   map[string]*gardenv1.Cactus
	faults []string
}

// OnAdd implements cache.ResourceEventHandler.
func (m *Mirror) OnAdd(obj any, _ bool) {
	added := obj.(*gardenv1.Cactus)
	m.call(func() {
		last := m.last[NameOf(added)]
		if m.cacti[NameOf(added)] != nil || (last != nil && (Version(added) < Version(last) || last.UID == added.UID && !m.Scoped)) {
			m.faults = append(m.faults, fmt.Sprintf("%s was added twice, over another, or out of turn", added.UID))
		}
		m.cacti[NameOf(added)] = added
	})
}

// OnUpdate implements cache.ResourceEventHandler.
func (m *Mirror) OnUpdate(oldObj, obj any) {
	old, updated := oldObj.(*gardenv1.Cactus), obj.(*gardenv1.Cactus)
	m.call(func() {
		if old.UID != updated.UID {
			m.faults = append(m.faults, fmt.Sprintf("%s was updated to %s, which is another object", old.UID, updated.UID))
		} else if m.cacti[NameOf(updated)] != old || Version(updated) <= Version(old) {
			m.faults = append(m.faults, fmt.Sprintf("%s was updated from %d to %d out of turn", updated.UID, Version(old), Version(updated)))
		}
		m.cacti[NameOf(updated)] = updated
	})
}

// OnDelete implements cache.ResourceEventHandler.
func (m *Mirror) OnDelete(obj any) {
	left := factory.LeftScope(obj)
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	deleted := obj.(*gardenv1.Cactus)
	m.call(func() {
		if known := m.cacti[NameOf(deleted)]; known == nil || known.UID != deleted.UID {
			m.faults = append(m.faults, fmt.Sprintf("%s was deleted twice, or never added", deleted.UID))
		} else if Version(deleted) < Version(known) {
			m.faults = append(m.faults, fmt.Sprintf("%s was deleted at version %d, after version %d", deleted.UID, Version(deleted), Version(known)))
		}
		if left && !m.Scoped {
			m.faults = append(m.faults, fmt.Sprintf("%s left a scope that never changed", deleted.UID))
		}
		delete(m.cacti, NameOf(deleted))
		m.last[NameOf(deleted)] = deleted
	})
}

func (m *Mirror) call(apply func()) {
	m.mu.Lock()
	if m.cacti == nil {
		m.cacti, m.last = map[string]*gardenv1.Cactus{}, map[string]*gardenv1.Cactus{}
	}
	if m.calling {
		m.faults = append(m.faults, "two calls at once")
	}
	m.calling = true
	apply()
	m.mu.Unlock()

	if m.Hook != nil {
		m.Hook()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calling = false
}

// Faults returns the calls that were wrong.
func (m *Mirror) Faults() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.faults)
}

// Cacti returns what the handler takes the server to hold.
func (m *Mirror) Cacti() []*gardenv1.Cactus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.cacti))
}

// Summarize returns a sorted line for each cactus, for comparing collections.
func Summarize(cacti []*gardenv1.Cactus) []string {
	lines := make([]string, len(cacti))
	for i, c := range cacti {
		lines[i] = fmt.Sprintf("%s@%s=%d", c.UID, c.ResourceVersion, c.Spec.Water)
	}
	slices.Sort(lines)
	return lines
}
