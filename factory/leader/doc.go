// Package leader runs work for as long as this process holds a Lease, and again
// each time that it wins the lease back. Losing it does not end the process.
//
// It drives client-go's elector and Lease lock, so replicas that use plain
// client-go can share the lease. It adds these promises:
//
//   - A term is cancelled before another replica may take the lease.
//   - The next campaign waits for the last term's work to return. If that is too
//     late, [Elector.Run] returns [ErrWorkStuck], unless it was told to wait.
//   - The lease is released only after work has returned, and only if it is ours.
//   - With [New], the lease has a client of its own, which a busy controller cannot hold up.
//
// A lease is not a fence. A process that is paused past its lease goes on working
// for a moment when it wakes; [Elector.WriteGate] keeps it from beginning a write.
// Even so, a request that began during a term may be applied after it. Make writes
// conditional on a resourceVersion.
package leader
