package store

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/compact"
)

// AtRest reads a store's objects as it holds them, so any of them may be a *compact.Object. It is
// for a reader who hands out copies. Other ways to read an object make the store hold all decoded.
type AtRest struct{ indexer *indexer }

// AtRestOf takes an indexer that a [Store] has returned, and has its indexes.
func AtRestOf(i cache.Indexer) AtRest { return AtRest{i.(*indexer)} }

// Get returns the object that has a key.
func (r AtRest) Get(key string) (any, bool) {
	s := r.indexer.s
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.objectLocked(key)
}

// Candidates is [Store.Candidates].
func (r AtRest) Candidates(namespace string, selector labels.Selector) []any {
	return r.indexer.s.candidates(namespace, selector)
}

// IndexTerm is one value of one index.
type IndexTerm struct{ Index, Value string }

// ByIndexes returns the objects that are filed under every one of the terms, of which there must be some.
func (r AtRest) ByIndexes(terms []IndexTerm) ([]any, error) {
	return query(r.indexer, terms[0].Index, func(first *index, t *table) ([]any, error) {
		found, count := first.keys(t, terms[0].Value)
		if len(terms) == 1 {
			return t.objectsOf(found, count), nil
		}
		keys := slices.AppendSeq(make([]string, 0, count), found)
		for _, term := range terms[1:] {
			x := r.indexer.find(term.Index)
			if len(keys) > 0 && (x == nil || x.function == nil) {
				return nil, fmt.Errorf("index with name %s does not exist", term.Index) // Programs match controller-runtime's text.
			}
			keys = slices.DeleteFunc(keys, func(key string) bool { return !x.has(t, term.Value, key) })
		}
		return t.objectsOf(slices.Values(keys), len(keys)), nil
	})
}

// encodedValues has what index functions give for encoded objects, by the names of their indexes.
type encodedValues map[string]map[*compact.Object][]string

// indexEncoded calls index functions that are about to be added. It decodes under no lock, so that
// readers and events wait no longer for a late index than they do if the objects are held decoded.
func (s *Store) indexEncoded(indexers cache.Indexers) encodedValues {
	if count, _ := s.table.encoded.Totals(); count == 0 {
		return nil
	}
	known := encodedValues{}
	for name := range indexers {
		known[name] = map[*compact.Object][]string{}
	}
	for _, delta := range s.Snapshot(Added) {
		if encoded, ok := delta.Object.(*compact.Object); ok {
			s.noteValues(known, indexers, encoded)
		}
	}
	return known
}

// noteValues leaves out an object that a function fails on. It may be gone by the time the index is added.
func (s *Store) noteValues(known encodedValues, indexers cache.Indexers, encoded *compact.Object) {
	obj := encoded.Decode()
	s.mu.Lock() // As in [Store.Index].
	defer s.mu.Unlock()
	for name, function := range indexers {
		if values, err := function(obj); err == nil {
			known[name][encoded] = values
		}
	}
}

// readThroughStore is why a store holds its objects decoded once a lister, or the like, has read one.
const readThroughStore = "the program reads the informer's store, which gives uncopied objects"

// HoldDecoded decodes every object, and stops the encoder, for good. The first call holds up the store meanwhile.
func (s *Store) HoldDecoded(reason string) {
	if !s.table.mayBeEncoded.Load() {
		return
	}
	s.encoder.Stop(reason)
	var decoded int
	s.write(func() { decoded = s.table.decodeAll() })
	if decoded > 0 {
		klog.Background().Info("A kind is now held decoded, which takes more memory", "type", s.description, "objects", decoded, "reason", reason)
	}
}

// decodeAll returns how many objects were encoded.
func (t *table) decodeAll() int {
	count, _ := t.encoded.Totals()
	for key, obj := range t.objects {
		if encoded, ok := obj.(*compact.Object); ok {
			t.objects[key] = encoded.Decode()
			t.encoded.Remove(encoded)
		}
	}
	t.mayBeEncoded.Store(false)
	return count
}

// Encoded returns how many objects are held encoded, and their bytes. If others are not although the
// store has an encoder, it says why. It never waits.
func (s *Store) Encoded() (objects int, bytes int64, whyNot string) {
	objects, bytes = s.table.encoded.Totals()
	if s.encoder != nil && (!s.encoder.Encodes() || objects < s.Len()) {
		whyNot = s.encoder.WhyNot()
	}
	return objects, bytes, whyNot
}
