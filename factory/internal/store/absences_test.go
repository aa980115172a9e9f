package store

import (
	"strconv"
	"testing"

	"k8s.io/client-go/tools/cache"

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
		a.noteLeftOut(stream, key(n))
	}
	a.noteLeftOut(stream, key(0)) // A key counts once.
	expect(key(0), false)
	expect("a/never", true)

	a.noteLeftOut(stream, key(maxLeftOut))
	expect(key(0), false)
	expect("a/never", false)

	for n := range 3 * maxDeleted {
		a.noteDeleted(stream, key(n))
	}
	expect(key(0), false)
	expect(key(2*maxDeleted), true)
	a.noteLeftOut(stream, key(2*maxDeleted))
	expect(key(2*maxDeleted), false)
	if len(a.leftOut) > 0 || len(a.deleted)+len(a.deletedEarlier) > 2*maxDeleted {
		t.Errorf("it remembers %d namespaces and %d deletions", len(a.leftOut), len(a.deleted)+len(a.deletedEarlier))
	}
}

func TestTheAbsentKeysOfANamespaceGoWithIt(t *testing.T) {
	s := New(cache.SharedIndexInformerOptions{})
	filtered, list := NewStream(watchset.Key{Namespace: "a"}, nil), listOf()
	list.Rejected["a/x"] = "uid"
	s.Replace(filtered, list)
	s.CutOver([]*Stream{filtered})
	before := s.absences.count
	s.CutOver([]*Stream{staged(s, watchset.Key{Namespace: "b"})})
	if before != 1 || s.absences.count != 0 || len(s.absences.leftOut) != 0 {
		t.Errorf("it remembered %d keys, and then %d", before, s.absences.count)
	}
}
