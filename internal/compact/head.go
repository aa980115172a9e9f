package compact

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// head is the flat form of an object's namespace and labels. It is not packed, so that a selector costs no decoding.
type head string

// head returns bytes that are valid until the writer's next use.
func (w *writer) head(namespace string, set map[string]string) []byte {
	w.flat, w.err = w.flat[:0], nil
	w.string(namespace)
	writeMap(w, set, &w.texts, 0, func(value *string) { w.string(*value) })
	return w.flat
}

// headReader cuts strings from a head, with no copy.
type headReader struct{ reader }

func (h head) read() headReader { return headReader{reader{flat: layout.Bytes(string(h))}} }

func (r *headReader) next() string { return layout.String(r.take(int(r.number()))) }

// Namespace returns the object's.
func (o *Object) Namespace() string {
	r := o.head.read()
	return r.next()
}

var _ labels.Labels = (*Object)(nil)

// Lookup returns the value of one of the object's labels.
func (o *Object) Lookup(label string) (value string, exists bool) {
	r := o.head.read()
	r.next()
	for range r.length() {
		if key, value := r.next(), r.next(); key == label {
			return value, true
		}
	}
	return "", false
}

// Has reports whether the object has a label.
func (o *Object) Has(label string) bool {
	_, exists := o.Lookup(label)
	return exists
}

// Get returns the value of a label, or "".
func (o *Object) Get(label string) string {
	value, _ := o.Lookup(label)
	return value
}

// Labels returns all of the object's, in a new map.
func (o *Object) Labels() labels.Set {
	r := o.head.read()
	r.next()
	n := r.length()
	if n < 0 {
		return nil
	}
	set := make(labels.Set, n)
	for range n {
		key := r.next()
		set[key] = r.next()
	}
	return set
}
