package delivery

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/compact"
)

// heavy returns an object of about a tenth of a shelf.
func heavy(encoder *compact.Encoder, version int) compact.Fresh {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: fmt.Sprint(version), ManagedFields: make([]metav1.ManagedFieldsEntry, shelfBytes/1000)}}
	return compact.Fresh{Encoded: encoder.Encode(obj), Decoded: obj}
}

func newHandlers(t rapid.TB, count int) (*Publisher, []*Registration) {
	p := NewPublisher(store.New(cache.SharedIndexInformerOptions{}, nil), "", nil)
	for range count {
		if _, err := p.Add(cache.ResourceEventHandlerFuncs{}, "", cache.HandlerOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	return p, p.All()
}

// next stands in for a handler's goroutine. It returns nils if nothing waits.
func next(r *Registration) (old, obj any) {
	var delta store.Delta
	r.backlog.pop(&delta)
	return r.opener.open(&delta)
}

func TestHandlersThatKeepUpShareOneDecoding(t *testing.T) {
	encoder := compact.NewEncoder(&metav1.PartialObjectMetadata{})
	first, second := heavy(encoder, 1), heavy(encoder, 2)
	p, handlers := newHandlers(t, 3)
	p.outbox.send([]store.Delta{
		{Type: store.Updated, Old: first.Encoded, Object: second},
		{Type: store.Updated, Old: second.Encoded, Object: second.Encoded},
		{Type: store.LeftScope, Object: second.Encoded},
	}, false)
	var want [6]any
	for n, r := range handlers {
		var got [6]any
		for i := 0; i < len(got); i += 2 {
			got[i], got[i+1] = next(r)
		}
		if n == 0 {
			want = got
		}
		switch {
		case got != want:
			t.Errorf("handler %d has objects of its own", n)
		case got[0] == first.Decoded || got[0].(metav1.Object).GetResourceVersion() != "1" || got[1] != second.Decoded:
			t.Error("an update does not have a new copy of the old object, and the one from the watch")
		case got[2] != got[3] || got[2] == got[1]:
			t.Error("a resync does not have one new copy")
		case !leftscope.Is(got[5]) || leftscope.Is(got[3]):
			t.Error("the mark of leaving the scope is not on the delete's object alone")
		}
	}
}

func TestTheShelfIsBoundedAndEmptiedWhateverHandlersDo(t *testing.T) {
	encoder := compact.NewEncoder(&metav1.PartialObjectMetadata{})
	var versions []compact.Fresh
	for version := range 16 {
		versions = append(versions, heavy(encoder, version))
	}
	rapid.Check(t, func(t *rapid.T) {
		p, handlers := newHandlers(t, 3)
		p.Configure(0, rapid.SampledFrom([]int{2, 100}).Draw(t, "bound"))
		seen := map[*Registration]string{}
		take := func(r *Registration) bool {
			old, obj := next(r)
			if obj == nil {
				return false
			}
			if before := old.(metav1.Object).GetResourceVersion(); seen[r] != "" && before != seen[r] {
				t.Fatalf("an update is from version %s, and the last was to %s", before, seen[r])
			}
			seen[r] = obj.(metav1.Object).GetResourceVersion()
			return true
		}
		for n, last := range versions[:len(versions)-1] {
			p.outbox.send([]store.Delta{{Type: store.Updated, Old: last.Encoded, Object: versions[n+1]}}, false)
			switch r := rapid.SampledFrom(handlers).Draw(t, "handler"); rapid.IntRange(0, 12).Draw(t, "action") {
			case 12:
				p.Remove(r)
			case 1, 2:
				p.outbox.pushTo([]*Registration{r}, []store.Delta{{Type: store.Updated, Old: versions[n+1].Encoded, Object: versions[n+1].Encoded}}, false)
			case 3, 4, 5:
				take(r)
			}
			if p.outbox.shelf.bytes > shelfBytes {
				t.Fatalf("the shelf has %d bytes", p.outbox.shelf.bytes)
			}
		}
		for _, r := range handlers {
			for more := true; more; {
				more = take(r)
			}
		}
		if s := &p.outbox.shelf; s.bytes != 0 || s.parcels.Len() != 0 {
			t.Fatalf("nobody waits, and the shelf has %d objects of %d bytes", s.parcels.Len(), s.bytes)
		}
	})
}
