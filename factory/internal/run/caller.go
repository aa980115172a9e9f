package run

import (
	"bytes"
	"context"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
)

// goroutineID reads the number in "goroutine 42 [running]:". Handlers are given
// no context, so nothing else can tell that a call comes from one.
func goroutineID() string {
	var buffer [40]byte
	header := buffer[:runtime.Stack(buffer[:], false)]
	id, _, _ := bytes.Cut(bytes.TrimPrefix(header, []byte("goroutine ")), []byte(" "))
	return string(id)
}

// Host calls runInformer, which runs a client-go informer until its context ends, on the
// goroutine of a task. That informer's callbacks are on goroutines that descend from the
// task's, except for handlers that were added after its start. hasLateHandlers says
// whether there may be any. It is called before the informer is told to stop.
func Host(ctx context.Context, runInformer func(context.Context), hasLateHandlers func() bool) {
	hasLateHandlers = sync.OnceValue(hasLateHandlers)
	if t := taskOf(goroutineID()); t != nil {
		t.hosting.Store(&hasLateHandlers)
		defer t.hosting.Store(nil)
	}
	informerCtx, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() {
		hasLateHandlers()
		stop(context.Cause(ctx))
	})()
	runInformer(informerCtx)
}

// lineage matches a goroutine's traceback, and finds its number and its creator's.
var lineage = regexp.MustCompile(`(?s)^goroutine (\d+) .*\ncreated by \S+ in goroutine (\d+)\n`)

// descendsFromHost reports whether a task that is in [Host] is among the ancestors of the
// calling goroutine. It stops the world, to read every goroutine's traceback.
func descendsFromHost() bool {
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // A Builder takes all.
	creators := map[string]string{}
	for traceback := range strings.SplitSeq(dump.String(), "\n\n") {
		if ids := lineage.FindStringSubmatch(traceback); ids != nil {
			creators[ids[1]] = ids[2]
		}
	}
	for id := goroutineID(); id != ""; id = creators[id] {
		if t := taskOf(id); t != nil && t.hosting.Load() != nil {
			return true
		}
	}
	return false
}

func calledByClientGo() bool {
	_, found := FindCaller(func(function string) bool { return strings.HasPrefix(function, ClientGoCache) })
	return found
}

// ClientGoCache begins the name of every function in client-go's cache package.
const ClientGoCache = "k8s.io/client-go/tools/cache."

// FindCaller returns the innermost frame, from the caller's outwards, whose
// function has a matching name.
func FindCaller(match func(function string) bool) (runtime.Frame, bool) {
	var pcs [128]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); match(frame.Function) {
			return frame, true
		}
	}
	return runtime.Frame{}, false
}
