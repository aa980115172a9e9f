// Package watchset decides which streams an informer has, what each is doing, and when
// its store cuts over to them. A stream is the list/watch loop of one namespace, or of
// all.
//
// It is a state machine with no I/O, goroutine, lock or clock. [Set.Step] takes an
// [Event] and returns the [Action]s for the informer to carry out, in order. Each file
// in testdata is a transcript of such steps.
//
// # Desired and serving
//
// The desired streams are those that the spec in force calls for. Once each has listed,
// or has got a 404 for an optional resource, the store cuts over to them in one step,
// and they serve. The first sync and every reload end in a cut-over. That of a reload
// does not wait for a stream that it keeps, and that has had only a 404.
//
// # Reloads
//
// A reload proposes a spec. It keeps the streams whose [Key] is unchanged, and opens the
// others beside the desired ones. They become desired at [Commit]. See [ReloadPhase].
package watchset
