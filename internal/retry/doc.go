// Package retry makes the decisions of the list/watch loop. It has no I/O, goroutine or clock.
//
// [Classify] reduces an error to a [Fault]. From the [Outcome] of an attempt, [Plan.After] says
// what to do next, when, and who is told. [Health] adds the outcomes up to a [State], and
// [Policy.Condition] alone decides whether a stream has its answer from the server.
package retry
