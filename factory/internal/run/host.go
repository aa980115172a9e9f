package run

import (
	"strings"
	"sync/atomic"
)

// hosts counts the tasks that are in [Host].
var hosts atomic.Int32

// Host is for a task that runs a client-go informer, and so waits for callbacks on goroutines that are not ours.
func Host(runInformer func()) {
	t := taskOf(goroutineID())
	hosts.Add(1)
	defer hosts.Add(-1)
	t.hosting.Store(true)
	defer t.hosting.Store(false)
	runInformer()
}

// mayBeHosted reports whether a task that is in [Host] may be waiting for the caller, which is no task itself.
// Nothing tells the callbacks of one client-go informer from those of another.
func mayBeHosted() bool {
	if hosts.Load() == 0 {
		return false
	}
	_, fromClientGo := FindCaller(func(function string) bool { return strings.HasPrefix(function, ClientGoCache) })
	return fromClientGo
}
