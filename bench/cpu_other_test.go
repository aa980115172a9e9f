//go:build !linux && !darwin

package bench

import (
	"testing"
	"time"
)

func processCPU(b *testing.B) time.Duration {
	b.Skip("CPU time is measured only on Linux and macOS")
	return 0
}

func threadCPU(b *testing.B) time.Duration { return processCPU(b) }
