package reflector

import (
	"time"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Error is a failed list or watch. The watch error handlers of this module's
// informers get one for a failed list. It unwraps to Err, and has these fields:
//
//	Verb     string // "list" or "watch"
//	Resource string // the type description
//	Err      error
type Error = listwatch.Error

// Status is what a [Reflector] is doing.
type Status struct {
	// Lists counts the lists that the store has taken. It has synced once there is one.
	Lists int
	// Watching says that a watch is open. After watches that failed as soon as they
	// opened, it must also have brought something or lasted a second.
	Watching bool
	// DownSince is when the last working watch ended. It is zero while Watching, and before
	// the first list.
	DownSince time.Time
	// LastError is the last failure since then, which is an [*Error], or nil.
	LastError error
	// LastContact is when the server last sent a list, an event or a bookmark, or
	// accepted a watch.
	LastContact time.Time
	// GlobalScheme is why the client of a ListerWatcher from this package decodes its own replies, with
	// its clientset's global scheme. It is empty if it does not, and for any other ListerWatcher.
	GlobalScheme string
}

// Status never waits for the store.
func (r *Reflector) Status() Status {
	loop := r.loop.Status()
	status := Status{Lists: loop.Lists, Watching: loop.Watching, DownSince: loop.Down, LastContact: loop.LastContact, GlobalScheme: loop.GlobalScheme}
	if loop.Err != nil {
		status.LastError = loop.Err
	}
	return status
}
