package reflector

import (
	"time"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Error is a failed list or watch. The watch error handlers of this module's
// informers get one for a failed list. It unwraps to Err, and has these fields:
//
//	Verb     string // "list" or "watch"
//	Resource string // Options.Description
//	Err      error
type Error = listwatch.Error

// Status is what a [Reflector] is doing.
type Status struct {
	// Watching says that a watch is open. After watches that failed as soon as they
	// opened, it must also have brought something or lasted a second.
	Watching bool
	// Down is when the last working watch ended. It is zero while Watching, and before
	// the first list.
	Down time.Time
	// Err is the last failure since then, or nil.
	Err *Error
	// Polling says that the server allows lists and refuses watches.
	Polling bool
	// Missing says that the last list got a 404.
	Missing bool
	// LastContact is when the server last sent a list, an event or a bookmark, or
	// accepted a watch.
	LastContact time.Time

	// Lists counts the lists that were finished.
	Lists int
	// Listing says that a list is on its way in, and Received how much of it has come.
	Listing  bool
	Received int
}
