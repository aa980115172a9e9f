package wire

import (
	"reflect"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// maxSharedDepth bounds how often a byte is scanned and hashed.
const maxSharedDepth = 24

// These are the shapes of unstructured values, and of the bytes in a FieldsV1.
var anyShape, managedFieldsShape = newShapeID(), newShapeID()

// shared is internPart for the next value. Bytes that the table has were valid when they were
// first read, so finding their end takes no check of their syntax.
func (d *jsonDecoder) shared(shape shapeID, read func() (ref, bool)) (known ref, ok bool) {
	first, start := d.next(), d.pos
	end := -1
	switch {
	case d.depth > maxSharedDepth:
	case first == '{', first == '[':
		end = d.endOfContainer()
	case d.skip():
		end, d.pos = d.pos, start
	default:
		return ref{}, false
	}
	if end < 0 {
		_, ok = read()
		return ref{}, ok
	}
	if known, ok = d.internPart(shape, d.data[start:end], func() (ref, bool) {
		part, ok := read()
		return part, ok && d.pos == end
	}); ok {
		d.pos = end
	}
	return known, ok
}

// readShared reads a pointer, a slice or a map.
func (d *jsonDecoder) readShared(n *jsonNode, p layout.Pointer) bool {
	if n.private {
		d.private++
		return n.read(d, n, p)
	}
	known, ok := d.shared(n.shape, func() (ref, bool) {
		ok := n.read(d, n, p)
		return refAt(p, n.kind), ok
	})
	known.storeAt(p, n.kind)
	return ok
}

// readManagedFields reads a FieldsV1, which may share its bytes.
func (d *jsonDecoder) readManagedFields(n *jsonNode, p layout.Pointer) bool {
	if !n.memory.Value(p).IsZero() {
		return false // Its key is repeated, and its method would write over the bytes.
	}
	if !managedFieldsHaveBytes || d.share != ShareManagedFields {
		return d.readByMethod(n, p)
	}
	known, ok := d.shared(managedFieldsShape, func() (ref, bool) {
		ok := d.readByMethod(n, p)
		return refAt(p, reflect.Slice), ok
	})
	known.storeAt(p, reflect.Slice)
	return ok
}
