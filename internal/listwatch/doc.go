// Package listwatch is the list/watch loop under package reflector and under every
// informer of this module. It is internal so that it can change.
//
// A [Loop] reads a [source.Source] and writes a [Sink]. Package retry decides what it does
// next, and what its [retry.Condition] is. A run is a series of attempts, each one of four steps:
//
//	streamed list: one watch that sends the collection, a bookmark, and then changes
//	paged list:    LIST requests, and then a watch
//	watch:         a watch from the resume point
//	asking:        one small request, for all of the [Peers], before a list that may be in vain
//
// An attempt passes each object through the converter to the writer, which alone writes to the
// sink. Beside it, the checker looks for a restored server, and the prover serves WaitForFresh.
//
// # Locks
//
// The writer's lock is held during calls of the sink. The locks of the quarantine,
// the waiters and the health record may be taken under it, and guard only their own
// fields. None of them is held during a call of OnStatus.
package listwatch
