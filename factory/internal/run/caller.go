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

// host is a task's part in running a client-go informer. That informer's callbacks are on
// goroutines that descend from the task's, except for those that are strays.
type host struct {
	mu sync.Mutex
	// hasStrays is replaced by its last answer before the informer is told to stop.
	hasStrays func() bool
}

func (h *host) mayHaveStrays(final bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	answer := h.hasStrays()
	if final {
		h.hasStrays = func() bool { return answer }
	}
	return answer
}

// Host calls runInformer, which runs a client-go informer until its context ends, on the
// goroutine of a task. hasStrays says whether the informer may have callbacks on goroutines
// that others have started. It is not called once the informer is stopping.
func Host(ctx context.Context, runInformer func(context.Context), hasStrays func() bool) {
	h := &host{hasStrays: hasStrays}
	if t := taskOf(goroutineID()); t != nil {
		t.host.Store(h)
		defer t.host.Store(nil)
	}
	informerCtx, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() {
		h.mayHaveStrays(true)
		stop(context.Cause(ctx))
	})()
	runInformer(informerCtx)
}

// isHostedCallback reports whether a task that is in [Host] may be waiting for the caller.
func isHostedCallback() bool {
	if _, found := FindCaller(func(function string) bool { return strings.HasPrefix(function, ClientGoCache) }); !found {
		return false
	}
	hosts := map[string]bool{}
	for id, t := range tasksByGoroutine.Range {
		if h := t.(*task).host.Load(); h != nil {
			if h.mayHaveStrays(false) {
				return true
			}
			hosts[id.(string)] = true
		}
	}
	return len(hosts) > 0 && descendsFrom(hosts)
}

// lineage matches a goroutine's traceback, and finds its number and its creator's.
var lineage = regexp.MustCompile(`(?s)^goroutine (\d+) .*\ncreated by \S+ in goroutine (\d+)\n`)

// descendsFrom reports whether any of the goroutines is an ancestor of the calling one. It
// stops the world, to read every goroutine's traceback.
func descendsFrom(goroutines map[string]bool) bool {
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // A Builder takes all.
	creators := map[string]string{}
	for traceback := range strings.SplitSeq(dump.String(), "\n\n") {
		if ids := lineage.FindStringSubmatch(traceback); ids != nil {
			creators[ids[1]] = ids[2]
		}
	}
	for id := goroutineID(); id != ""; id = creators[id] {
		if goroutines[id] {
			return true
		}
	}
	return false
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
