package sharedinformer

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// driver gives events to an informer's state machine, and carries out its actions.
type driver struct {
	*identity
	*contents
	// These keep two streams from calling the transform, or the error handler, at once.
	transforming, reporting run.Turn
	// loggedScheme says that the log has been told of the use of the global scheme.
	loggedScheme atomic.Bool
	// wasClusterScoped says that some stream has had that answer. Until then no object needs a look at the machine.
	wasClusterScoped atomic.Bool

	// mu is never held into the store, or the program's code.
	mu        sync.Mutex
	state     lifecycle
	session   *session   // the latest run; nil until the first
	runs      []*run.Run // its own and its views', until their goroutines are gone
	owner     owner
	views     []*View
	spec      *Spec // in force
	callbacks callbacks
	shard     ownShard
	machine   watchset.Set
	streams   map[watchset.ID]*stream
	peers     map[watchset.Epoch]*listwatch.Peers
	desired   *generation
	due       *generation     // waits for its cut-over; nil if none does
	gate      <-chan struct{} // holds back the deltas of that cut-over; nil if nothing does
	reload    *Reload         // nil if there is none
	// rebuilt is closed when the objects no longer have the transform of a view that has ended. It may be nil.
	rebuilt <-chan struct{}
	// afterCutOver is called once the store shows the desired streams.
	afterCutOver []func()
	// former has the namespaces that have been in the scope, for [Informer.Find].
	former formerNamespaces
}

// callbacks are what the program has set on the informer itself.
type callbacks struct {
	onError   cache.WatchErrorHandlerWithContext
	transform cache.TransformFunc
	// overrides is the option that transform stands in for, until a reload passes another.
	overrides *cache.TransformFunc
	// ofView outranks transform. It is nil unless a view has set one.
	ofView *viewTransform
	// rebuilds counts the changes of ofView since the first run. Each calls for a new list.
	rebuilds int
	// rebuild makes that list. It is from the options of a view that has set a transform.
	rebuild func(context.Context) error
}

// step reports an event of a stream, unless ctx, which is that of its loop, has ended.
func (d *driver) step(ctx context.Context, event watchset.Event) {
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if ctx.Err() == nil {
		d.stepLocked(event)
	}
}

// stepLocked carries out what follows from an event. It leaves a cut-over to a task.
func (d *driver) stepLocked(event watchset.Event) {
	if d.actLocked(event) {
		d.cutOverSoonLocked()
	}
}

// actLocked carries out every action but a cut-over, and reports whether one has become due.
func (d *driver) actLocked(event watchset.Event) (due bool) {
	for _, action := range d.machine.Step(event) {
		switch a := action.(type) {
		case watchset.Open:
			d.openLocked(a)
		case watchset.Run:
			d.runLocked(d.streams[a.Stream])
		case watchset.Halt:
			d.streams[a.Stream].halt()
		case watchset.Retire:
			d.streams[a.Stream].halt() // There is no wait, since its own error handler may be the caller.
			delete(d.streams, a.Stream)
		case watchset.Obsolete:
			d.streams[a.Stream].sink.stream.MarkObsolete()
		case watchset.Desire:
			if d.state == stopped {
				d.due = nil // The next run is not to begin with streams that are no longer desired.
			}
			close(d.desired.superseded)
			d.desired = newGeneration(d.streamsLocked(a.Streams))
		case watchset.CutOver:
			d.due, due = d.desired, true
		case watchset.Fail:
			d.session.Cancel(a.Err)
		case watchset.Probe:
			d.reload.addProbe(d.streams[a.Stream])
		case watchset.CatchUp:
			d.reload.addCatchUp(d.streams[a.Stream], d.streamsLocked(a.Replaces))
		case watchset.Wake:
			d.reload.wakeLocked()
		}
	}
	return due
}

func (d *driver) streamsLocked(ids []watchset.ID) []*stream {
	streams := make([]*stream, len(ids))
	for n, id := range ids {
		streams[n] = d.streams[id]
	}
	return streams
}
