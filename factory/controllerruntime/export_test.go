package controllerruntime

import (
	"testing"

	"github.com/safeinformer/safeinformer/factory/controllerruntime/internal/ondemand"
)

// SetRoomForUnread applies to the kinds that are first read on demand during the test.
func SetRoomForUnread(t *testing.T, existing, absent int) {
	before := roomForUnread
	roomForUnread = ondemand.Room{Existing: existing, Absent: absent}
	t.Cleanup(func() { roomForUnread = before })
}
