// Package shared implements cache.SharedIndexInformer, with the hooks that a
// factory needs to stop, restart and reload it.
//
// An informer outlives its runs. The store, the handlers with their backlogs and
// the feeds with their resume points belong to the informer; only goroutines
// belong to a run.
//
// # Feeds
//
// A feed is the list/watch loop of one namespace. A new one writes to a shadow of
// its own. Once every feed of the wanted layout has listed, the shadows replace
// what older feeds left in the store, in one step, and their feeds go live. The
// first sync and every reload end in that step, which is called settling.
//
// # Locks
//
// In the order in which they are taken:
//
//	the factory's lock, or a loop's
//	Informer.changes   makes a write to the store and its notifications one step
//	Informer.mu        the lifecycle, the spec and the list of handlers
//	listener.mu, or the run's lock
//
// Index functions run under a loop's lock and Informer.changes. No other code of a
// user's runs under any lock. Starting, stopping, committing a reload and
// reporting take neither of those two, so nothing that a callback does can hold
// them up.
package shared
