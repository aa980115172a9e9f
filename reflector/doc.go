// Package reflector keeps a store equal to one collection on an API server.
//
// It offers the list/watch loop that this module's informers run on. Controllers
// use those; this package is for building other caches on the same loop.
//
// A [Reflector] reads a [Source] and writes a [Sink]. It remembers the last
// version that it applied, so a later [Reflector.Run] carries on where the
// previous one ended. A run is a series of attempts, each one of three steps:
//
//	streamed list: one watch that sends the collection, a bookmark, and then changes
//	paged list:    LIST requests, and then a watch
//	watch:         a watch from the resume point
//
// The sink sees whole lists only, and changes in the order of their versions.
// Each object is transformed once, as it arrives, on the goroutine of Run.
package reflector
