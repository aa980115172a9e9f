package shared

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Change is one informer's part in a reload. Its methods are called in this order,
// from one goroutine at a time:
//
//	Sync      new feeds list beside the old ones, and a new client is tried
//	CatchUp   the old feeds pause, and the new ones get at least as far
//	Commit    the new feeds take over; this cannot fail
//	Close     always; it undoes whatever was not committed
//
// For an informer that is not running, Sync and CatchUp do nothing.
type Change struct {
	informer *Informer
	spec     Spec
	place    int
	// elsewhere says that the new server is known to be another.
	elsewhere bool

	// What the change builds on. session is nil if the informer was not running.
	layout  *layout
	session *session

	candidates []*feed
	// moving are the feeds that stay and get a new client.
	moving []*feed
	// leaving are the feeds that go, and paused those of them that CatchUp halted.
	leaving, paused []*feed
}

// Pin keeps to its selection each feed whose tweak now gives another. A reload
// begins with it, since it may fail before Prepare.
func (i *Informer) Pin() {
	for _, f := range i.wanted.Load().feeds {
		if selection, _ := config.Select(f.spec.Load().Tweak); selection != f.selection {
			f.pinned.Store(true)
		}
	}
}

// Prepare plans a change to spec. It makes no request. An informer has one change
// at a time.
func (i *Informer) Prepare(spec Spec) *Change {
	i.mu.Lock()
	old, place := i.spec, i.place
	i.mu.Unlock()

	c := &Change{informer: i, spec: spec, place: place}
	if spec.Origin != old.Origin {
		from, to := serverOf(old), serverOf(spec)
		if from == "" || from != to {
			c.place, c.elsewhere = place+1, from != "" && to != ""
		}
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	if c.layout = i.wanted.Load(); !i.runningLocked() {
		return c
	}
	c.session = i.current
	spare := byIdentity(c.layout.feeds...)
	for _, id := range i.identitiesLocked(spec, c.place) {
		switch f, kept := spare[id]; {
		case !kept:
			f = i.newFeedLocked(id, spec, true)
			f.candidate.Store(true)
			c.candidates = append(c.candidates, f)
		case f.origin != spec.Origin:
			c.moving = append(c.moving, f)
		}
		delete(spare, id)
	}
	for _, f := range spare {
		c.leaving = append(c.leaving, f)
		if f.selection != spec.Selection {
			f.pinned.Store(true)
		}
	}
	return c
}

// serverOf returns "" if it cannot tell.
func serverOf(spec Spec) string {
	if spec.Origin.Connect == nil {
		return ""
	}
	source, err := spec.Origin.Connect(spec.Namespaces[0], spec.Build)
	if err != nil {
		return ""
	}
	return source.Server()
}

// Idle reports whether Sync and CatchUp have nothing to do.
func (c *Change) Idle() bool { return len(c.candidates)+len(c.moving) == 0 }

// Sync returns nil once every new source works, or the change has gone stale, or
// the informer has stopped.
func (c *Change) Sync(ctx context.Context) error {
	if c.Idle() {
		return nil
	}
	c.informer.mu.Lock()
	if c.session.Err() == nil {
		for _, f := range c.candidates {
			f.startLocked(c.session)
		}
	}
	c.informer.mu.Unlock()

	polling := slices.ContainsFunc(c.layout.feeds, func(f *feed) bool { return f.loop.Status().Polling })
	return c.forEach(ctx, slices.Concat(c.candidates, c.moving), func(ctx context.Context, f *feed) error {
		if f.candidate.Load() {
			return f.awaitSync(ctx, polling)
		}
		return f.probe(ctx, c.spec, polling)
	})
}

func (c *Change) forEach(ctx context.Context, feeds []*feed, job func(context.Context, *feed) error) error {
	err := c.informer.forEach(ctx, c.session, c.layout, feeds, "the reload", job)
	if c.session.Err() != nil || c.layout != c.informer.wanted.Load() {
		return nil //nolint:nilerr // The jobs were called off, and Stale decides what follows.
	}
	return err
}

// incurable reports whether asking again would get the same answer.
func incurable(err error) bool {
	return apierrors.IsBadRequest(err) || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// awaitSync waits for a candidate's list and watch. A refused watch is no loss to
// an informer that is polling already.
func (f *feed) awaitSync(ctx context.Context, polling bool) (err error) {
	if f.informer.changed.await(ctx, func() bool {
		if broken := f.broken.Load(); broken != nil {
			err = *broken
			return true
		}
		status := f.loop.Status()
		refused := status.Err != nil && incurable(status.Err)
		if status.Watching || f.absent(status) || (status.Polling && (polling || !refused)) {
			return true
		}
		if refused {
			err = status.Err
		}
		return refused
	}) {
		return err
	}
	return context.Cause(ctx)
}

// probe tries a feed's next client, until it works or is refused.
func (f *feed) probe(ctx context.Context, spec Spec, polling bool) error {
	source, err := spec.Origin.Connect(f.namespace, f.build)
	if err != nil {
		return err
	}
	harmless := func(failure *listwatch.Error) bool {
		return (polling && failure.Verb == "watch") || (spec.Tuning.Optional && apierrors.IsNotFound(failure))
	}
	// Only a reflector's feed can keep its place under a new client.
	err = f.loop.(*listwatch.Loop).Probe(ctx, source, func(failure *listwatch.Error) bool {
		return !harmless(failure) && !incurable(failure)
	})
	if failure, ok := errors.AsType[*listwatch.Error](err); ok && harmless(failure) {
		return nil
	}
	return err
}

// CatchUp keeps the store from going back in time at the swap, which would undo
// changes and lose objects for a moment. It returns as Sync does. After an error,
// Resume lets the old feeds go on, and CatchUp may be called again.
func (c *Change) CatchUp(ctx context.Context) error {
	if len(c.candidates) == 0 || c.elsewhere {
		return nil
	}
	i := c.informer
	i.mu.Lock()
	for _, old := range c.leaving {
		if c.session.Err() == nil && slices.ContainsFunc(c.candidates, old.overlaps) {
			old.halt()
			c.paused = append(c.paused, old)
		}
	}
	i.mu.Unlock()

	return c.forEach(ctx, c.candidates, func(ctx context.Context, f *feed) error {
		version, needed := c.reachedBefore(f)
		if !needed {
			return nil
		}
		err := f.loop.WaitForVersion(ctx, version)
		if version == "" {
			version = f.loop.Applied() // By f's own count, they got no further than this.
		}
		f.told.Store(&version)
		return err
	})
}

// reachedBefore returns how far the paused feeds got with f's objects. The version
// is "" if it cannot be compared with f's.
func (c *Change) reachedBefore(f *feed) (version string, needed bool) {
	for _, old := range c.paused {
		applied := old.loop.Applied()
		switch {
		case !old.overlaps(f) || old.loop.Status().Lists == 0:
		case old.place != f.place || !notAfter(applied, applied):
			return "", true
		case !notAfter(applied, version):
			version, needed = applied, true
		}
	}
	return version, needed
}

// notAfter reports whether version a is known to be b or earlier.
func notAfter(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order <= 0
}

// Resume restarts the feeds that CatchUp paused.
func (c *Change) Resume() {
	c.informer.mu.Lock()
	defer c.informer.mu.Unlock()
	for _, f := range c.paused {
		if c.session.Err() == nil && !f.retired.Load() {
			f.startLocked(c.session)
		}
	}
	c.paused = nil
}

// Rest waits until ctx ends, or the run that a change that is not idle builds on.
func (c *Change) Rest(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-c.session.Done():
	}
}

// Stale reports whether the informer runs, and not as it did at Prepare. The reload
// must then begin again.
func (c *Change) Stale() bool {
	i := c.informer
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.runningLocked() && (i.current != c.session || i.wanted.Load() != c.layout)
}

// Commit makes the spec the informer's. It neither blocks nor calls a user's code.
// The channel is closed when the store has been swapped, if it can be now.
func (c *Change) Commit() <-chan struct{} {
	i := c.informer
	i.mu.Lock()
	defer i.mu.Unlock()
	i.transform, i.place = i.transformLocked(c.spec), c.place
	i.setSpecLocked(c.spec)
	if i.current != nil {
		var candidates []*feed
		// Those of a run that has ended may be behind the store.
		if c.session != nil && c.session.Err() == nil {
			candidates = c.candidates
		}
		if feeds := i.arrangeLocked(candidates); !slices.Equal(feeds, i.wanted.Load().feeds) {
			i.wantLocked(feeds)
		}
	}
	return i.settleSoonLocked()
}

// Close ends the change.
func (c *Change) Close() {
	c.Resume()
	c.informer.mu.Lock()
	defer c.informer.mu.Unlock()
	for _, f := range c.candidates {
		if f.candidate.Load() {
			f.retireLocked()
		}
	}
}

// Progress says what Sync or CatchUp is waiting for.
func (c *Change) Progress() error { return problems(c.candidates) }
