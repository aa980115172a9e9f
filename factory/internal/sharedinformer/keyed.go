package sharedinformer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// KeyedLoop is a [Loop] that has a watch for each of some keys, so its own status and version say nothing of any one key.
type KeyedLoop interface {
	Loop
	// StatusOfKey returns the status of the watch that answers for a key, and corrects what the
	// store has found. It returns false if no watch does.
	StatusOfKey(key string, found *store.Lookup) (listwatch.Status, bool)
	// Watches reports whether a key has a watch of its own, to which no selector applies.
	Watches(key string) bool
}

func (s *stream) statusOfKey(key string, found *store.Lookup) (_ listwatch.Status, covered bool) {
	if keyed, ok := s.loop.(KeyedLoop); ok {
		return keyed.StatusOfKey(key, found)
	}
	return s.loop.Status(), true
}

func (s *stream) watchesByName(obj metav1.Object) bool {
	keyed, ok := s.loop.(KeyedLoop)
	return ok && keyed.Watches(cache.MetaObjectToName(obj).String())
}

// DesiredLoop is the loop that is to read a namespace.
type DesiredLoop struct {
	// Loop is nil if the namespace is not read.
	Loop Loop
	// Stored is closed once the store shows what the loop reads, and Superseded when a reload may have brought another.
	Stored, Superseded <-chan struct{}
}

// LoopOf returns the loop for a namespace, or with "" for a cluster-scoped resource.
func (i *Informer) LoopOf(namespace string) DesiredLoop {
	desired := i.driver.snapshot().desired
	found := DesiredLoop{Stored: desired.stored, Superseded: desired.superseded}
	if s := desired.streamFor(namespace); s != nil {
		found.Loop = s.loop
	}
	return found
}

// Changed returns a channel that the next write to the store closes.
func (i *Informer) Changed() <-chan struct{} { return i.store.Changed() }

// Loops returns those of all the namespaces that are to be read.
func (i *Informer) Loops() (loops []Loop) {
	for _, s := range i.driver.snapshot().desired.streams {
		loops = append(loops, s.loop)
	}
	return loops
}
