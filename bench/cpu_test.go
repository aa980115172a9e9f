//go:build linux || darwin

package bench

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func processCPU(b *testing.B) time.Duration {
	var usage unix.Rusage
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func threadCPU(b *testing.B) time.Duration {
	var used unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}
