// Package shared implements cache.SharedIndexInformer, with the hooks that a
// factory needs to stop and restart it.
//
// An informer outlives its runs. The store, the handlers with their backlogs and
// the reflector with its resume point belong to the informer; only goroutines
// belong to a run.
//
// # Locks
//
// In the order in which they are taken:
//
//	the factory's lock, or the reflector's
//	Informer.changes   makes a write to the store and its notifications one step
//	Informer.mu        the lifecycle and the list of handlers
//	listener.mu, or the run's lock
//
// Index functions run under the reflector's lock and Informer.changes. No other
// code of a user's runs under any lock, and starting and stopping take neither of
// those two, so nothing that a callback does can hold them up.
package shared
