// Package delivery takes the deltas of an informer's store to its handlers.
//
// Each handler has a backlog, and a goroutine in each run, so a slow one delays no
// other. A backlog outlives the run: what a stop finds queued is delivered after the
// next start.
//
// A handler gets the store's contents at the time it was added, and then every delta
// in the order of the writes, except that updates to one object merge in a long backlog.
//
// An object that the store holds encoded waits so, and is decoded once for the handlers that keep up.
//
// A view's handlers are a [Group].
//
// Locks are taken in the order [Publisher], list of handlers, outbox, [Registration], shelf.
// No handler is called under any of them.
package delivery
