package apitest

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Mirror is a handler that rebuilds the collection from its calls, and notes
// every call that does not follow from the earlier ones. That includes any that
// is made twice.
type Mirror struct {
	// Hook, if set, is called at the end of each call.
	Hook func()

	mu      sync.Mutex
	calling bool
	cacti   map[string]*gardenv1.Cactus
	// last has the latest deletion of each name.
	last   map[string]types.UID
	faults []string
}

// OnAdd implements cache.ResourceEventHandler.
func (m *Mirror) OnAdd(obj any, _ bool) {
	added := obj.(*gardenv1.Cactus)
	m.call(func() {
		if m.cacti[added.Name] != nil || m.last[added.Name] == added.UID {
			m.faults = append(m.faults, fmt.Sprintf("%s was added twice, or over another", added.UID))
		}
		m.cacti[added.Name] = added
	})
}

// OnUpdate implements cache.ResourceEventHandler.
func (m *Mirror) OnUpdate(oldObj, obj any) {
	old, updated := oldObj.(*gardenv1.Cactus), obj.(*gardenv1.Cactus)
	m.call(func() {
		if m.cacti[updated.Name] != old || old.UID != updated.UID || Version(updated) <= Version(old) {
			m.faults = append(m.faults, fmt.Sprintf("%s was updated from %d to %d out of turn", updated.UID, Version(old), Version(updated)))
		}
		m.cacti[updated.Name] = updated
	})
}

// OnDelete implements cache.ResourceEventHandler.
func (m *Mirror) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	deleted := obj.(*gardenv1.Cactus)
	m.call(func() {
		if known := m.cacti[deleted.Name]; known == nil || known.UID != deleted.UID {
			m.faults = append(m.faults, fmt.Sprintf("%s was deleted twice, or never added", deleted.UID))
		}
		delete(m.cacti, deleted.Name)
		m.last[deleted.Name] = deleted.UID
	})
}

func (m *Mirror) call(apply func()) {
	m.mu.Lock()
	if m.cacti == nil {
		m.cacti, m.last = map[string]*gardenv1.Cactus{}, map[string]types.UID{}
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
