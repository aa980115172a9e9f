package watchset

// Event is something that happened to an informer. It is one of the types below.
type Event interface{ happenTo(*Set) }

type (
	// Start says that a run has begun.
	Start struct{}
	// Stop says that the run has ended, and with it every stream's loop.
	Stop struct{}

	// Listed says that a stream has given the store a whole list.
	Listed struct{ Stream ID }
	// Answered says how a stream's last request went.
	Answered struct {
		Stream ID
		Answer Answer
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

// Answer is the outcome of a request, reduced to what a [Set] cares about.
type Answer int

const (
	// Failed is an error that may pass. The request will be made again.
	Failed Answer = iota
	// Watching means that a watch is open.
	Watching
	// NotFound is a 404: the resource is not installed.
	NotFound
	// ClusterScoped means that a namespace was given for a resource that has none.
	ClusterScoped
	// Refused is a 400 or 401, which asking again would not cure.
	Refused
	// WatchRefused is Refused for the watch, after a list that worked.
	WatchRefused
	// WatchFailed is any other error for the watch, after a list that worked.
	WatchFailed
	// CannotRun means that there is no way to make the request.
	CannotRun
	// Forbidden is Refused for a 403.
	Forbidden
	// WatchForbidden is WatchRefused for a 403.
	WatchForbidden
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
