package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// protoDecoder follows a plan, for messages that are laid out as Kubernetes writes them: fields in
// the order of their numbers, each once or in one run. When one of its methods returns false, the
// object is thrown away and the type's own Unmarshal decides.
//
// A method that takes a node and a pointer fills in a zero value of the node's type.
type protoDecoder struct {
	interner
	depth int
	// digits has a number's bytes while they are hashed.
	digits [8]byte
	// scratches has where each type of map is given its entries. It is nil until one is needed.
	scratches map[*protoNode]scratch
}

// maxProtoDepth also bounds how often a byte is hashed.
const maxProtoDepth = 64

// cutEntry splits off a message's first entry. value is that of a length-delimited one, and
// number that of a varint. size is 0 if the entry is broken.
func cutEntry(message []byte) (tag uint64, value []byte, number uint64, size int) {
	switch {
	case len(message) >= 2 && message[0]|message[1] < 0x80:
		tag, number, size = uint64(message[0]), uint64(message[1]), 2
	case len(message) >= 3 && message[0] < 0x80 && message[2] < 0x80:
		tag, number, size = uint64(message[0]), uint64(message[1]&0x7f)|uint64(message[2])<<7, 3
	case len(message) >= 3 && message[1]|message[2] < 0x80:
		tag, number, size = uint64(message[0]&0x7f)|uint64(message[1])<<7, uint64(message[2]), 3
	default:
		var tagSize int
		if tag, tagSize = protowire.ConsumeVarint(message); tagSize < 0 {
			return 0, nil, 0, 0
		}
		if number, size = protowire.ConsumeVarint(message[tagSize:]); size < 0 {
			return 0, nil, 0, 0
		}
		size += tagSize
	}
	switch wireType := protowire.Type(tag & 7); {
	case wireType == protowire.VarintType:
		return tag, nil, number, size
	case wireType == protowire.BytesType && number <= uint64(len(message)-size):
		return tag, message[size : size+int(number)], number, size + int(number)
	default:
		return 0, nil, 0, 0
	}
}

func (d *protoDecoder) message(n *protoNode, p layout.Pointer, data []byte) bool {
	if d.depth++; d.depth > maxProtoDepth {
		return false
	}
	for last := uint64(0); len(data) > 0; {
		// Most entries are a zero of two bytes, which Kubernetes writes for each field that is not a pointer.
		if tag := uint64(data[0]); len(data) > 1 && data[1] == 0 && tag < 0x80 && n.plainTags[tag/64]>>(tag%64)&1 != 0 && tag > last {
			last, data = tag, data[2:]
			continue
		}
		tag, value, number, size := cutEntry(data)
		if size == 0 {
			return false
		}
		if tag>>3 >= uint64(len(n.fields)) || n.fields[tag>>3].node == nil {
			// Generated code cuts a number to 32 bits, and might then write to a part that is shared.
			if tag>>32 != 0 || !d.unplanned(n, p, data[:size]) {
				return false
			}
			data = data[size:]
			continue
		}
		member := &n.fields[tag>>3]
		switch node, field := member.node, p.Field(member.offset); {
		case node.op == opSkip:
		case tag <= last || protowire.Type(tag&7) != node.wireType:
			return false
		case node.op == opString:
			if last = tag; len(value) > 0 {
				layout.Store(field, d.intern(value))
			}
		case node.op >= opSlice:
			count := 1
			for ; size < len(data) && data[size] == data[0]; count++ {
				next, _, _, more := cutEntry(data[size:])
				if next != tag {
					break
				}
				size += more
			}
			if last = tag; !d.part(node, field, data[:size], uint64(count)) {
				return false
			}
		default:
			if last = tag; !d.value(node, field, value, number) {
				return false
			}
		}
		data = data[size:]
	}
	d.depth--
	return true
}

// unplanned has a message's own Unmarshal read an entry that the plan has no node for.
func (d *protoDecoder) unplanned(n *protoNode, p layout.Pointer, entry []byte) bool {
	if len(n.unplanned) > 0 { // Otherwise the type lacks the field, and skips it.
		entry = bytes.Clone(entry)
	}
	ok := n.unmarshal(p, entry)
	for _, index := range n.unplanned {
		d.noteOpaque(n.memory.Value(p).Field(index))
	}
	return ok
}

// unmarshal calls the type's own method.
func (n *protoNode) unmarshal(p layout.Pointer, data []byte) bool {
	return n.memory.Interface(p).(protoMessage).Unmarshal(data) == nil
}

// value reads one entry.
func (d *protoDecoder) value(n *protoNode, p layout.Pointer, data []byte, number uint64) bool {
	switch n.op {
	case opBool:
		layout.Store(p, number != 0)
	case opInt32:
		layout.Store(p, int32(number))
	case opInt64:
		layout.Store(p, int64(number))
	case opString:
		layout.Store(p, d.intern(data))
	case opBytes:
		layout.Store(p, copyOf(data))
	case opMessage:
		return d.message(n, p, data)
	case opTime:
		return readProtoTime(layout.As[metav1.Time](p), data)
	case opQuantity:
		quantity, ok := d.quantity(data, false)
		layout.Store(p, quantity)
		return ok
	case opMethod:
		if n.copies {
			return n.unmarshal(p, data)
		}
		ok := n.unmarshal(p, bytes.Clone(data))
		d.noteOpaque(n.memory.Value(p))
		return ok
	case opManagedFields:
		return d.managedFields(n, p, data)
	default:
		return d.part(n, p, data, number)
	}
	return true
}

// copyOf returns a copy that is not nil, and has no spare capacity.
func copyOf(data []byte) []byte {
	copied := make([]byte, len(data))
	copy(copied, data)
	return copied
}

// readProtoTime reads whole seconds, which are all that a server sends, and leaves the rest to the type's method.
func readProtoTime(into *metav1.Time, data []byte) bool {
	const secondsTag, noNanoseconds = 0x08, "\x10\x00"
	if len(data) > 0 && data[0] == secondsTag {
		seconds, size := protowire.ConsumeVarint(data[1:])
		if size > 0 && (1+size == len(data) || string(data[1+size:]) == noNanoseconds) {
			into.Time = time.Unix(int64(seconds), 0).Local()
			return true
		}
	}
	return into.Unmarshal(data) == nil
}

// managedFields fills in a FieldsV1, which may share its bytes.
func (d *protoDecoder) managedFields(n *protoNode, p layout.Pointer, data []byte) bool {
	if !managedFieldsHaveBytes {
		return n.unmarshal(p, data)
	}
	read := func() (ref, bool) {
		ok := n.unmarshal(p, data)
		return refAt(p, reflect.Slice), ok
	}
	if d.share != ShareManagedFields {
		_, ok := read()
		return ok
	}
	known, ok := d.internPart(n.shape, data, read)
	known.storeAt(p, reflect.Slice)
	return ok
}

// part fills in a pointer from one entry, or a slice or a map from a run of some number of them.
func (d *protoDecoder) part(n *protoNode, p layout.Pointer, data []byte, number uint64) bool {
	if n.private {
		d.private++
	}
	if n.private || d.share != ShareParts {
		return d.fill(n, p, data, number)
	}
	if n.op == opPointer && n.wireType == protowire.VarintType {
		data = binary.LittleEndian.AppendUint64(d.digits[:0], number)
	}
	known, ok := d.internPart(n.shape, data, func() (ref, bool) {
		ok := d.fill(n, p, data, number)
		return refAt(p, n.kind), ok
	})
	known.storeAt(p, n.kind)
	return ok
}

func (d *protoDecoder) fill(n *protoNode, p layout.Pointer, data []byte, number uint64) bool {
	switch count := int(number); n.op {
	case opSlice:
		first := n.memory.MakeSlice(p, count)
		for i := range count {
			_, value, number, size := cutEntry(data)
			if data = data[size:]; !d.value(n.elem, first.Index(i, n.elem.memory.Size()), value, number) {
				return false
			}
		}
		return true
	case opStringMap:
		return d.stringMap(p, data, count)
	case opResourceList:
		return d.resourceList(p, data, count)
	case opMap:
		return d.otherMap(n, p, data, count)
	default:
		target := n.elem.memory.New()
		p.SetTarget(target)
		return d.value(n.elem, target, data, number)
	}
}
