// Package scheme is a copy-on-write registry over [runtime.Scheme].
//
// A runtime.Scheme is a set of plain maps, so registering a type while anything
// decodes with it can end the process. A [Registry] may be written at any time:
//
//   - Readers take no lock, and each read sees one whole [Snapshot].
//   - Writers take turns. Each copies the current snapshot, changes the copy and
//     publishes it. One that fails publishes nothing.
//   - Nothing that a Registry or Snapshot hands out can change a published
//     snapshot.
//
// A Registry keeps no history, so repeating a registration costs the same every
// time and retains nothing.
//
// Informers read a Registry by themselves. [Isolate] puts a clientset's typed calls on one.
package scheme
