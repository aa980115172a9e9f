package run

import (
	"regexp"
	"runtime/pprof"
	"strings"
	"sync"
)

// Host is for a task that runs a client-go informer, and so waits for callbacks on goroutines
// that are not ours. It calls runInformer, and meanwhile calls beside on a goroutine that
// counts as the task's own.
func Host(beside, runInformer func()) {
	t := taskOf(goroutineID())
	t.hosting.Store(true)
	defer t.hosting.Store(false)
	var helper sync.WaitGroup
	helper.Go(func() {
		id := goroutineID()
		tasksByGoroutine.Store(id, t)
		defer tasksByGoroutine.Delete(id)
		beside()
	})
	runInformer()
	helper.Wait()
}

// lineage matches a goroutine's traceback, and finds its number and its creator's.
var lineage = regexp.MustCompile(`(?s)^goroutine (\d+) .*\ncreated by \S+ in goroutine (\d+)\n`)

// isHostedCallback reports whether a task that is in [Host] may be waiting for the caller. If
// there is such a task, it stops the world to read every goroutine's traceback.
//
// An informer's goroutines descend from the one that runs it, except those of a handler that
// was added after its start. If a host waits only for such a handler, that may be the caller.
func isHostedCallback() bool {
	hosts := map[string]bool{}
	for id, t := range tasksByGoroutine.Range {
		if t.(*task).hosting.Load() {
			hosts[id.(string)] = true
		}
	}
	if len(hosts) == 0 {
		return false
	}
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // A Builder takes all.
	creators, tracebacks := map[string]string{}, map[string]string{}
	for traceback := range strings.SplitSeq(dump.String(), "\n\n") {
		if ids := lineage.FindStringSubmatch(traceback); ids != nil {
			creators[ids[1]], tracebacks[ids[1]] = ids[2], traceback
		}
	}
	for id := goroutineID(); id != ""; id = creators[id] {
		if hosts[id] {
			return true
		}
	}

	hasChildren := map[string]bool{}
	for _, creator := range creators {
		hasChildren[creator] = true
	}
	const processor = ClientGoCache + "(*sharedProcessor)."
	for id, traceback := range tracebacks {
		awaitsHandlers := strings.Contains(traceback, processor+"run(") && strings.Contains(traceback, "(*WaitGroup).Wait(")
		// A host that did not start its informer waits only to remove its own handler.
		if (hosts[creators[id]] && awaitsHandlers && !hasChildren[id]) || (hosts[id] && strings.Contains(traceback, processor+"removeListener(")) {
			return true
		}
	}
	return false
}
