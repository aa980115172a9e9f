//go:build linux || darwin

package bench

import (
	"testing"

	"golang.org/x/sys/unix"
)

// reserveOffHeap returns an empty slice that lasts until b ends, in memory that the garbage
// collector does not count. Replies on the heap would raise its goal, so that an informer
// would pay for fewer collections than in a real program.
func reserveOffHeap(b *testing.B, capacity int) []byte {
	memory, err := unix.Mmap(-1, 0, capacity, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	must(b, err)
	b.Cleanup(func() { must(b, unix.Munmap(memory)) })
	return memory[:0]
}
