package controllerruntime

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// minPruneAt is how many announced names are kept before those that need no wait are dropped.
const minPruneAt = 256

// announcedNames has the names that handlers have heard of. A list waits for these, where a Get waits for its own.
type announcedNames struct {
	mu sync.Mutex
	// byNamespace has the number of each name's last announcement.
	byNamespace    map[string]map[string]uint64
	last           uint64
	count, pruneAt int
}

type announcement struct {
	name   client.ObjectKey
	number uint64
}

// add reports whether it is time to prune.
func (all *announcedNames) add(name toolscache.ObjectName) (full bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byNamespace == nil {
		all.byNamespace = map[string]map[string]uint64{}
	}
	if all.byNamespace[name.Namespace] == nil {
		all.byNamespace[name.Namespace] = map[string]uint64{}
	}
	if all.byNamespace[name.Namespace][name.Name] == 0 {
		all.count++
	}
	all.last++
	all.byNamespace[name.Namespace][name.Name] = all.last
	return all.count >= max(all.pruneAt, minPruneAt)
}

// in returns the announcements in a namespace, or with "" in all.
func (all *announcedNames) in(namespace string) (found []announcement) {
	all.mu.Lock()
	defer all.mu.Unlock()
	collect := func(namespace string) {
		for name, number := range all.byNamespace[namespace] {
			found = append(found, announcement{client.ObjectKey{Namespace: namespace, Name: name}, number})
		}
	}
	if namespace != metav1.NamespaceAll {
		collect(namespace)
		return found
	}
	for namespace := range all.byNamespace {
		collect(namespace)
	}
	return found
}

// remove drops a name, unless it has been announced again since.
func (all *announcedNames) remove(a announcement) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if names := all.byNamespace[a.name.Namespace]; names[a.name.Name] == a.number {
		all.count--
		if delete(names, a.name.Name); len(names) == 0 {
			delete(all.byNamespace, a.name.Namespace)
		}
	}
}

// prune drops the names that need no wait. It is due again when the rest have doubled.
func (all *announcedNames) prune(needsWait func(key string) bool) {
	for _, a := range all.in(metav1.NamespaceAll) {
		if !needsWait(toolscache.NamespacedNameAsObjectName(a.name).String()) {
			all.remove(a)
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.pruneAt = 2 * all.count
}

// announcing returns a handler that tells the entry's siblings of each event, and then passes it on.
func (e *entry) announcing(handler toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	e.siblings.everHandled.Store(true)
	return announcer{handler, e}
}

type announcer struct {
	next  toolscache.ResourceEventHandler
	entry *entry
}

func (h announcer) OnAdd(obj any, initial bool) {
	h.announce(obj)
	h.next.OnAdd(obj, initial)
}

func (h announcer) OnUpdate(old, obj any) {
	h.announce(obj)
	h.next.OnUpdate(old, obj)
}

func (h announcer) OnDelete(obj any) {
	h.announce(obj)
	h.next.OnDelete(obj)
}

func (h announcer) announce(obj any) {
	others := h.entry.siblings.all.Load()
	if others == nil {
		return
	}
	name, err := toolscache.DeletionHandlingObjectToName(obj)
	if err != nil {
		return // A transform has made something that has no name, and that no read could return.
	}
	for _, other := range *others {
		if other.siblings.announced.add(name) {
			other.siblings.announced.prune(other.isBehindOn)
		}
	}
}
