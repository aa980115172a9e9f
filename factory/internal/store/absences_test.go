package store

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/safeinformer/safeinformer/factory/internal/watchset"
)

func TestWhatIsRememberedOfAbsentKeysIsBounded(t *testing.T) {
	var a absences
	stream := NewStream(watchset.Key{}, nil)
	key := func(n int) string { return "a/" + strconv.Itoa(n) }
	expect := func(key string, want bool) {
		t.Helper()
		if a.provesAbsent(stream, key) != want {
			t.Errorf("%s is proved absent: %t", key, !want)
		}
	}
	for n := range maxLeftOut {
		a.noteLeftOut(key(n), stream.selection())
	}
	a.noteLeftOut(key(0), stream.selection()) // A key counts once.
	expect(key(0), false)
	expect("a/never", true)

	a.noteLeftOut(key(maxLeftOut), stream.selection())
	expect(key(0), false)
	expect("a/never", false)

	for n := range 3 * maxDeleted {
		a.noteDeleted(stream, key(n))
	}
	expect(key(0), false)
	expect(key(2*maxDeleted), true)
	a.noteLeftOut(key(2*maxDeleted), stream.selection())
	expect(key(2*maxDeleted), false)
	if a.count > 0 || len(a.deleted)+len(a.deletedEarlier) > 2*maxDeleted {
		t.Errorf("it remembers %d keys as left out, and %d deletions", a.count, len(a.deleted)+len(a.deletedEarlier))
	}
	expect("b/never", true)

	a.noteList(stream, "a")
	expect("a/never", true)
}

func TestNamespacesThatAreNotServedLeaveRoomForThoseThatAre(t *testing.T) {
	var a absences
	stream := NewStream(watchset.Key{}, nil)
	a.noteLeftOut("served/x", stream.selection())
	for n := range maxLeftOut - 1 {
		a.noteLeftOut(fmt.Sprint(n%(maxNamespaces+100), "/", n), stream.selection())
	}
	a.trim(func(namespace string) bool { return namespace == "served" })
	if a.count > maxLeftOut/2 || len(a.leftOut) > maxNamespaces {
		t.Errorf("it remembers %d keys of %d namespaces", a.count, len(a.leftOut))
	}
	if a.provesAbsent(stream, "served/x") || !a.provesAbsent(stream, "served/never") {
		t.Error("it has lost track of the namespace that is served")
	}
}
