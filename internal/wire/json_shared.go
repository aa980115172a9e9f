package wire

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxSharedDepth bounds how often a byte is scanned and hashed.
const maxSharedDepth = 24

// These are the shapes of what has no node.
var anyShape, managedFieldsShape = newShapeID(), newShapeID()

// shared reads the next value with read, unless the table has the same bytes in that shape. Those
// were valid when they were first read, so finding their end takes no check of their syntax.
func (d *jsonDecoder) shared(shape shapeID, read func() (any, bool)) (part any, known, ok bool) {
	first, start := d.next(), d.pos
	end := -1
	switch {
	case d.depth > maxSharedDepth:
	case first == '{', first == '[':
		end = d.endOfContainer()
	case d.skip():
		end, d.pos = d.pos, start
	default:
		return nil, false, false
	}
	if end < 0 {
		part, ok = read()
		return part, false, ok
	}
	key := keyOfPart(shape, d.data[start:end])
	if part = d.table.part(key); part != nil {
		d.pos = end
		return part, true, true
	}
	if part, ok = read(); ok && d.pos == end {
		d.table.addPart(key, part)
	}
	return part, false, ok
}

// readShared reads a pointer, a slice or a map.
func (d *jsonDecoder) readShared(n *jsonNode, v reflect.Value) bool {
	part, known, ok := d.shared(n.shape, func() (any, bool) {
		ok := n.read(d, n, v)
		return withoutSpareCapacity(v).Interface(), ok
	})
	if known {
		v.Set(reflect.ValueOf(part))
	}
	return ok
}

// readManagedFields reads a FieldsV1, which may share its bytes.
func (d *jsonDecoder) readManagedFields(n *jsonNode, v reflect.Value) bool {
	read := func() (any, bool) {
		ok := d.readByMethod(n, v)
		clipManagedFields(v)
		return v.Interface(), ok
	}
	switch {
	case !v.IsZero():
		return false // Its key is repeated, and its method would write over the bytes.
	case d.share != ShareManagedFields:
		_, ok := read()
		return ok
	}
	part, known, ok := d.shared(managedFieldsShape, read)
	if known {
		*v.Addr().Interface().(*metav1.FieldsV1) = part.(metav1.FieldsV1)
	}
	return ok
}
