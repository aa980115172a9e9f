package leader

import (
	"testing"
	"time"
)

// A fake clock cannot pause a process, so this is tested from inside.
func TestWorkHasTimeToStopAfterAPause(t *testing.T) {
	var c Config
	c.defaultTimings()
	sent := time.Now()
	for cancelled, want := range map[time.Duration]time.Duration{
		2 * time.Second:  4400 * time.Millisecond,  // The lease was taken.
		12 * time.Second: 14400 * time.Millisecond, // On time.
		13 * time.Second: 14400 * time.Millisecond, // Late, and still ahead of any rival.
		14 * time.Second: 14600 * time.Millisecond,
		60 * time.Second: 62400 * time.Millisecond,
	} {
		if got := c.giveUpAt(renewal{sent: sent, visible: sent}, sent.Add(cancelled)).Sub(sent); got != want {
			t.Errorf("cancelled at %v: gives up at %v, want %v", cancelled, got, want)
		}
	}
}
