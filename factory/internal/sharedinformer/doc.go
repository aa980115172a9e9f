// Package sharedinformer implements cache.SharedIndexInformer, with the calls that a
// factory needs to stop, restart and reload it.
//
// An informer outlives its runs. The store, the handlers with their backlogs and the
// streams with their resume points belong to the informer; only goroutines belong to a run.
//
// It decides little. A driver tells package watchset what has happened, and carries out
// the actions that come back. Each stream's loop writes through a sink to package store,
// and package delivery takes the deltas to the handlers.
//
// # Locks
//
// In the order in which they are taken, with what each guards:
//
//	informerset.Set       a factory's members, runs and configuration
//	a stream's loop       its resume point; held for each write to the sink
//	delivery.Publisher    the order of writes and snapshots
//	driver                the lifecycle, the spec, the streams and the state machine
//	delivery.Handlers     the list of registrations, and the resync schedule
//	delivery.Registration one handler's backlog
//
// The store's lock is taken under the loop's and the publisher's, never with any of the
// others. Index functions run under those three, and no other code of the program's runs
// under any lock. Starting, stopping, committing a reload and reporting the status take
// none of the three, so no callback can hold them up.
package sharedinformer
