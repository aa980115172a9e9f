// Package store holds an informer's objects, each with its stamp and the stream that
// it came from, and their indexes.
//
// A new [Stream] writes to a pending list, which readers do not see. [Store.CutOver]
// puts pending lists in the place of what earlier streams brought, in one step, and
// from then on those streams write to the objects themselves. Each write returns the
// deltas that handlers are to get, and a delete says why.
//
// [Store.Candidates] narrows a label selector down by indexes that it builds on first use.
//
// A store that has an encoder holds its objects encoded, and [AtRest] reads them so. A reader of the
// [Store.Indexer] expects the stored object itself, so from the first such read on they are held decoded.
//
// The work of a call grows with the objects of the streams concerned, and not with
// those of the others.
//
// One lock guards a [Store] and all of its streams. Index functions run under it, as
// in client-go. A read of many objects holds another in its place, for which no event waits.
package store
