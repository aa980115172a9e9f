// Package listwatch is the list/watch loop under package reflector and under every
// informer of this module. It is internal so that it can change.
//
// A [Loop] reads a [Source] and writes a [Sink]. A run is a series of attempts,
// each one of three steps:
//
//	streamed list: one watch that sends the collection, a bookmark, and then changes
//	paged list:    LIST requests, and then a watch
//	watch:         a watch from the resume point
package listwatch
