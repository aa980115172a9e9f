package sharedinformer

import (
	"context"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

// generation is one set of desired streams. It does not change.
type generation struct {
	streams []*stream
	// stored is closed when the store shows them, served when the deltas have been queued too,
	// and superseded when others are desired.
	stored, served, superseded chan struct{}
	// takesOver says that they were committed ready to serve, in place of streams that were serving.
	takesOver bool
}

func newGeneration(streams []*stream) *generation {
	return &generation{streams: streams, stored: make(chan struct{}), served: make(chan struct{}), superseded: make(chan struct{})}
}

// CutOver is the one that a commit has begun. The zero value is none.
type CutOver struct{ stored, done, ended <-chan struct{} }

// WaitUntilStored returns once the store has cut over, or the run has ended.
func (c CutOver) WaitUntilStored() { c.await(c.stored) }

// WaitUntilPublished returns once the deltas have been queued too, or the run has ended.
func (c CutOver) WaitUntilPublished() { c.await(nil) }

func (c CutOver) await(enough <-chan struct{}) {
	if c.done == nil {
		return
	}
	select {
	case <-enough:
	case <-c.done:
	case <-c.ended:
	}
}

// listed makes any cut-over on the stream's own goroutine, before the first event of its
// watch. Handlers are to get that as an event, and not as part of the list.
func (d *driver) listed(s *stream) {
	d.lock()
	due := d.actLocked(watchset.Listed{Stream: s.id})
	d.mu.Unlock()
	if due {
		d.cutOver()
	}
}

// cutOverSoonLocked makes the cut-over that is due in a task, since it calls index functions.
// The channel is closed when that is over. If the run has ended, the next Start tries again.
func (d *driver) cutOverSoonLocked() <-chan struct{} {
	current, done := d.session, make(chan struct{})
	started := current.Go("an index function of "+d.description, func(context.Context) {
		err := errLoopPanicked
		defer func() {
			if err != nil {
				current.Cancel(err)
			}
			close(done)
		}()
		d.cutOver()
		err = nil
	})
	if !started {
		close(done)
	}
	return done
}

// cutOver returns once the store has made the cut-over that is due, if there is one.
func (d *driver) cutOver() {
	var afterwards []func()
	d.publisher.PublishCutOver(func() ([]store.Delta, chan<- struct{}) {
		d.lock()
		due, gate := d.due, d.gate
		d.mu.Unlock()
		if due == nil {
			return nil, nil
		}
		streams := make([]*store.Stream, len(due.streams))
		for n, s := range due.streams {
			streams[n] = s.sink.stream
		}
		deltas := d.store.CutOver(streams)
		close(due.stored)
		if gate != nil {
			<-gate // It opens when the other stores of the reload have cut over, which waits for no handler.
		}
		d.lock()
		defer d.mu.Unlock()
		if d.due == due {
			d.due = nil
		}
		if d.desired == due {
			afterwards, d.afterCutOver = d.afterCutOver, nil
		}
		return deltas, due.served
	})
	for _, call := range afterwards {
		call()
	}
	d.table.Fit(d.store.Len())
}
