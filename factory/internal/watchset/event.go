package watchset

import "github.com/safeinformer/safeinformer/internal/retry"

// Event is something that happened to an informer. It is one of the types below.
type Event interface{ happenTo(*Set) }

type (
	// Start says that a run has begun.
	Start struct{}
	// Stop says that the run has ended, and with it every stream's loop.
	Stop struct{}

	// Listed says that a stream has given the store a whole list.
	Listed struct{ Stream ID }
	// Answered gives the state of a stream's [retry.Condition], and the error behind it.
	Answered struct {
		Stream ID
		State  retry.State
		Err    error
	}
	// Namespaced says that a stream has found that its resource has namespaces.
	Namespaced struct{ Stream ID }
	// CannotRun says that a stream has no way to make a request.
	CannotRun struct {
		Stream ID
		Err    error
	}

	// Propose begins a reload. During one it must have the same fields, and takes it back
	// to Syncing: paused streams go on, and what has synced stays synced.
	Propose struct {
		Scope    Scope
		Optional bool
		Client   ClientChange
	}
	// Probed says how a request of a [Probe] went.
	Probed Answered
	// Pause asks a reload that is Synced to catch up.
	Pause struct{}
	// CaughtUp says that a [CatchUp] has succeeded.
	CaughtUp struct{ Stream ID }
	// Commit makes the spec of a reload that is Prepared the one in force.
	Commit struct{}
	// Abort undoes a reload, if there is one.
	Abort struct{}
)

// ClientChange says how a reload's client relates to the one in use.
type ClientChange int

// Only SameClient and SameServer let streams keep their versions.
const (
	SameClient ClientChange = iota
	SameServer
	UnknownServer
	OtherServer
)
