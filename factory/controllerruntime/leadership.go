package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
)

// leadership knows whether a manager leads, which rounds it has, and whether it can outlive a lost lease.
type leadership struct {
	// outside is the leader-only work that is in no round.
	outside *group
	// stopping ends when the manager begins to stop. No term begins after that.
	stopping context.Context

	mu sync.Mutex
	// changed is closed, and replaced, when what await's callers look at may have changed.
	changed chan struct{}
	// lease is the context of the term, or nil on standby.
	lease context.Context
	// elected is closed during a term. It is replaced if the manager outlives one, since nobody then has it.
	elected chan struct{}
	losses  int
	// readable says that the lease has been read since it was last lost.
	readable bool
	// rounds has the latest of each set-up function, in their order, and ready those that wait for a term or are in one.
	rounds []*round
	ready  map[*round]bool
	// obstacles say what only the end of the process would stop, or make fresh.
	obstacles []string
	// logger is zero until the campaign begins.
	logger logr.Logger
}

func newLeadership(outside *group, stopping context.Context) *leadership { //nolint:revive // The context is no call's.
	return &leadership{outside: outside, stopping: stopping, changed: make(chan struct{}), elected: make(chan struct{}), ready: map[*round]bool{}}
}

func (l *leadership) edit(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

// await returns true once holds does, which it calls under the lock, or false if ctx ends first.
func (l *leadership) await(ctx context.Context, holds func() bool) bool {
	for {
		l.mu.Lock()
		done, changed := holds(), l.changed
		l.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// noteObstacle makes the next lost lease end the manager.
func (l *leadership) noteObstacle(obstacle string) {
	l.mu.Lock()
	isNew, logger, hasRounds := !slices.Contains(l.obstacles, obstacle), l.logger, len(l.rounds) > 0
	if isNew && len(l.obstacles) < maxObstacles {
		l.obstacles = append(l.obstacles, obstacle)
	} else {
		isNew = false
	}
	l.mu.Unlock()
	if isNew && hasRounds {
		logger.Info("A lost lease will end the manager", "reason", obstacle)
	}
}

// maxObstacles bounds the list in a program that adds controllers for as long as it runs.
const maxObstacles = 10

// electedChannel is Elected. Whoever waits for it may go on to act as the leader for good.
func (l *leadership) electedChannel() <-chan struct{} {
	l.noteObstacle("the manager's own Elected has been called")
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.elected
}

// whyNotOutliveLocked returns "" if the manager can outlive a lost lease.
func (l *leadership) whyNotOutliveLocked() string {
	switch {
	case len(l.rounds) == 0:
		return "to outlive a lost lease, build the controllers in SetupEveryTerm"
	case len(l.obstacles) > 0:
		return "SetupEveryTerm cannot outlive a lost lease, since " + strings.Join(l.obstacles, ", and ")
	default:
		return ""
	}
}

// announce logs what a lost lease will do, now and whenever that changes.
func (l *leadership) announce(logger logr.Logger) {
	l.mu.Lock()
	l.logger = logger
	why := l.whyNotOutliveLocked()
	l.mu.Unlock()
	if why != "" {
		logger.Info("A lost lease will end the manager", "reason", why)
	}
}

// hasLost reports whether a lease has been lost, so that the caches may have missed a rival's work.
func (l *leadership) hasLost() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.losses > 0
}

// enrol puts a round in the place of the one before it, which is nil for the first of its function.
func (l *leadership) enrol(r, before *round) {
	l.edit(func() {
		if at := slices.Index(l.rounds, before); at >= 0 {
			l.rounds[at] = r
		} else {
			l.rounds = append(l.rounds, r)
		}
	})
}

// noteReady lets a round lead, at once if there is a term.
func (l *leadership) noteReady(r *round) {
	l.edit(func() {
		if l.ready[r] = true; l.lease != nil {
			r.lead(l.lease, l.losses > 0)
		}
	})
}

// awaitReady returns true once the manager leads, or would have everything to lead with.
func (l *leadership) awaitReady(ctx context.Context) bool {
	return l.await(ctx, func() bool { return l.lease != nil || len(l.ready) == len(l.rounds) })
}

func (l *leadership) setReadable(readable bool) { l.edit(func() { l.readable = readable }) }

func (l *leadership) awaitReadable(ctx context.Context) bool {
	return l.await(ctx, func() bool { return l.readable })
}

// begin starts the leader-only work.
func (l *leadership) begin(lease context.Context) {
	l.edit(func() {
		if l.stopping.Err() != nil {
			return
		}
		l.lease = lease
		l.outside.setOpen(true)
		close(l.elected)
		for r := range l.ready {
			r.lead(lease, l.losses > 0)
		}
	})
}

// lose ends the rounds that were leading, and returns them. The error says that the manager must end.
func (l *leadership) lose(cause error) (lost []*round, fatal error) {
	l.edit(func() {
		if why := l.whyNotOutliveLocked(); why != "" {
			fatal = fmt.Errorf("leader election lost: %w; %s", cause, why) // Programs match controller-runtime's first words.
			l.outside.stop(cause)
		} else {
			l.outside.setOpen(false)
			l.elected = make(chan struct{})
		}
		lost = slices.DeleteFunc(slices.Clone(l.rounds), func(r *round) bool { return !l.ready[r] })
		l.lease, l.losses, l.readable = nil, l.losses+1, false
		clear(l.ready)
	})
	for _, r := range lost {
		r.abort(cause)
	}
	return lost, fatal
}

// allRounds returns the latest round of each function.
func (l *leadership) allRounds() []*round {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.rounds)
}

var errNotReady = errors.New("the controllers are being set up again, so this replica is not campaigning yet")
