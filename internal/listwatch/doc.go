// Package listwatch is the list/watch loop under package reflector and under every
// informer of this module. It is internal so that it can change.
//
// A [Loop] reads a [Source] and writes a [Sink]. A run is a series of attempts,
// each one of four steps:
//
//	streamed list: one watch that sends the collection, a bookmark, and then changes
//	paged list:    LIST requests, and then a watch
//	watch:         a watch from the resume point
//	asking:        one small request, for all of the [Peers], before a list that may be in vain
//
// # Files
//
// A file uses only those on its own line and below.
//
//	loop                         Run: plans each attempt, and reports how it ended
//	attempt, attempt_list        one step, from the request to the writer
//	escort, intake, arrival      requests beside a watch; the items of a reply, and one of them
//	proof, inventory, probe      WaitForFresh; the trial of a new source
//	parts                        the options, and what the files above share
//	writer                       the only caller of the sink's writes
//	resume, staging, waiters     the resume point; a list on its way in; who needs a list
//	convert, hashes, quarantine  from a payload to an item, or to a bad object
//	own, peers, question         requests that client-go would not make, and their sharing
//	request, deadline, status    the options and time limits of requests; health
//	plan, report, backoff        what to do next, as pure functions
//	typed, rest, exchange        sources on a clientset
//	listerwatcher, queued        sources on a caller's functions
//	source, sink, list, item, message, fault, tuning
//
// # Locks
//
// The writer's lock is held during calls of the sink. The locks of the quarantine,
// the waiters and the health record may be taken under it, and guard only their own
// fields.
package listwatch
