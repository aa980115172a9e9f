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
// A [View] is the informer as one term of a controller sees it.
//
// # Locks
//
// In the order in which they are taken: informerset.Set, a loop's writer, delivery.Publisher,
// store.Store, the driver, delivery.Handlers, delivery.Registration. docs/architecture.md
// says what each guards.
//
// Index functions run under the writer's, the publisher's and the store's, and no other code
// of the program's runs under any lock. Starting, stopping, committing a reload and reporting
// the status take none of those three, so no callback can hold them up.
package sharedinformer
