// Package ondemand fills an informer with the objects that a program asks for, each from a watch of its one name.
//
// To the informer, a [Loop] is the list/watch loop of one stream. Inside, it runs an ordinary loop for each
// name, and one more for the stream's selector if it has one. So the store, the handlers, the indexes,
// views and reloads work as they do for any kind.
//
// An object may come from both its own watch and the selector's. From its first answer until it ends, the watch of
// a name owns that key in the store, and what the selector's watch says of the key is kept beside the store.
//
// [Names] outlives the loops. It gives the names that are in use to the loops that a reload
// opens, and to those of the kind's other representations.
//
// # Locks
//
// In the order in which they are taken: the writer's of an inner loop, a Loop's writing, those of the informer,
// and that of Names. The last is never held into another, so the status waits for no callback.
package ondemand
