//go:build !linux && !darwin

package bench

import "testing"

func reserveOffHeap(_ *testing.B, capacity int) []byte { return make([]byte, 0, capacity) }
