package apitest

import (
	"fmt"
	"sync"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Recorder is a handler of cacti that writes down its calls:
//
//	list a=1     an add from the initial list; the number is the water
//	add a=1
//	update a=1>2
//	delete a=2
//	tombstone a=2
//	left a=2     a tombstone for which factory.LeftScope is true
type Recorder struct {
	// Hook, if set, is called with each line after it is recorded.
	Hook func(line string)

	mu    sync.Mutex
	lines []string
}

func describe(obj any) string {
	cactus := obj.(*gardenv1.Cactus)
	return fmt.Sprintf("%s=%d", NameOf(cactus), cactus.Spec.Water)
}

// OnAdd implements cache.ResourceEventHandler.
func (r *Recorder) OnAdd(obj any, initial bool) {
	if initial {
		r.record("list " + describe(obj))
	} else {
		r.record("add " + describe(obj))
	}
}

// OnUpdate implements cache.ResourceEventHandler.
func (r *Recorder) OnUpdate(old, obj any) {
	r.record(fmt.Sprintf("update %s>%d", describe(old), obj.(*gardenv1.Cactus).Spec.Water))
}

// OnDelete implements cache.ResourceEventHandler.
func (r *Recorder) OnDelete(obj any) {
	switch tombstone, ok := obj.(cache.DeletedFinalStateUnknown); {
	case factory.LeftScope(obj):
		r.record("left " + describe(tombstone.Obj))
	case ok:
		r.record("tombstone " + describe(tombstone.Obj))
	default:
		r.record("delete " + describe(obj))
	}
}

func (r *Recorder) record(line string) {
	r.mu.Lock()
	r.lines = append(r.lines, line)
	r.mu.Unlock()
	if r.Hook != nil {
		r.Hook(line)
	}
}

// Take returns the lines since it was last called.
func (r *Recorder) Take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := r.lines
	r.lines = nil
	return lines
}
