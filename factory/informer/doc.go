// Package informer builds a [cache.SharedIndexInformer] on any ListerWatcher.
//
// Run on its own, an informer runs once, like client-go's. Returned from the
// constructor that a generated factory's InformerFor takes, it stops and
// restarts with that factory, and Run resumes it once it has stopped.
//
// # Ordering
//
//   - The store and its indexes change before handlers hear of it.
//   - Calls to one handler are serial and in order. A slow handler delays neither
//     the store nor other handlers.
//   - A handler that is added late gets the store's contents as adds, and then
//     every change, with no gap and no repeat.
//   - A relist swaps the store in one step and notifies only the difference: the
//     deletes, as tombstones, and then the adds and updates. A new UID under an old
//     name is a delete and an add.
//   - Once [Options.Backlog] updates are waiting for a handler, further updates to
//     one object merge. The old object is the last that the handler saw. An add
//     stays an add, and nothing merges across a delete.
package informer
