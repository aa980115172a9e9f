package listwatch

import (
	"context"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/safeinformer/safeinformer/internal/retry"
)

// notifier makes the calls of [Options.OnStatus], during a run.
type notifier struct {
	options *Options
	status  func() Status

	calling sync.Mutex // held during a call of OnStatus
	last    retry.Condition

	mu      sync.Mutex
	run     context.Context // nil between runs
	waiting sync.WaitGroup
}

func (n *notifier) beginRun(run context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.run = run
}

// endRun waits for the calls in progress.
func (n *notifier) endRun() {
	n.mu.Lock()
	n.run = nil
	n.mu.Unlock()
	n.waiting.Wait()
}

// attempted tells of a watch that has opened, or an attempt that has failed.
func (n *notifier) attempted(run context.Context) { n.push(run, true) }

// ifChanged tells of the condition, unless it is the one that was last told.
func (n *notifier) ifChanged(run context.Context) { n.push(run, false) }

// ifChangedAfter is ifChanged on another goroutine, once d has passed.
func (n *notifier) ifChangedAfter(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if run := n.run; run != nil {
		n.waiting.Go(func() {
			defer utilruntime.HandleCrashWithContext(run)
			sleep(run, d)
			n.ifChanged(run)
		})
	}
}

func (n *notifier) push(run context.Context, always bool) {
	n.calling.Lock()
	defer n.calling.Unlock()
	if n.options.OnStatus == nil || run.Err() != nil {
		return
	}
	if status := n.status(); always || status.Condition != n.last {
		n.last = status.Condition
		n.options.OnStatus(run, status)
	}
}
