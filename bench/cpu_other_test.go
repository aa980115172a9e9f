//go:build !unix

package bench

import (
	"testing"
	"time"
)

func processCPU(b *testing.B) time.Duration {
	b.Skip("this system has no getrusage")
	return 0
}
