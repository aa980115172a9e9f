package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
)

// protoDecoder follows a plan, for messages that are laid out as Kubernetes writes them: fields in
// the order of their numbers, each once or in one run. When one of its methods returns false, the
// object is thrown away and the type's own Unmarshal decides.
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
	case len(message) >= 3 && message[0] >= 0x80 && message[1]|message[2] < 0x80:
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

// message fills in v, which is zero.
func (d *protoDecoder) message(n *protoNode, v reflect.Value, data []byte) bool {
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
		var member protoMember
		if tag>>3 < uint64(len(n.fields)) {
			member = n.fields[tag>>3]
		}
		switch node := member.node; {
		case size == 0:
			return false
		case node == nil:
			// Generated code cuts a number to 32 bits, and might then write to a part that is shared.
			if tag>>32 != 0 || !d.unplanned(n, v, data[:size]) {
				return false
			}
		case node.op == opSkip:
		case tag <= last || protowire.Type(tag&7) != node.wireType:
			return false
		case node.op >= opSlice:
			count := 1
			for ; size < len(data); count++ {
				next, _, _, more := cutEntry(data[size:])
				if next != tag {
					break
				}
				size += more
			}
			if last = tag; !d.part(node, v.Field(member.index), data[:size], uint64(count)) {
				return false
			}
		case number == 0 && node.op <= opString:
			last = tag
		default:
			if last = tag; !d.value(node, v.Field(member.index), value, number) {
				return false
			}
		}
		data = data[size:]
	}
	d.depth--
	return true
}

// unplanned has a message's own Unmarshal read an entry that the plan has no node for.
func (d *protoDecoder) unplanned(n *protoNode, v reflect.Value, entry []byte) bool {
	if len(n.unplanned) > 0 { // Otherwise the type lacks the field, and skips it.
		entry = bytes.Clone(entry)
	}
	ok := unmarshalInto(v, entry)
	for _, index := range n.unplanned {
		d.noteOpaque(v.Field(index))
	}
	return ok
}

func unmarshalInto(v reflect.Value, data []byte) bool {
	return v.Addr().Interface().(protoMessage).Unmarshal(data) == nil
}

// value fills in v, which is zero, from one entry.
func (d *protoDecoder) value(n *protoNode, v reflect.Value, data []byte, number uint64) bool {
	switch n.op {
	case opBool:
		v.SetBool(number != 0)
	case opInt:
		v.SetInt(int64(number))
	case opString:
		v.SetString(d.intern(data))
	case opBytes:
		v.SetBytes(append(make([]byte, 0, len(data)), data...))
	case opMessage:
		return d.message(n, v, data)
	case opMethod:
		if n.copies {
			return unmarshalInto(v, data)
		}
		ok := unmarshalInto(v, bytes.Clone(data))
		d.noteOpaque(v)
		return ok
	case opManagedFields:
		return d.managedFields(n, v, data)
	default:
		return d.part(n, v, data, number)
	}
	return true
}

// managedFields fills in a FieldsV1, which may share its bytes.
func (d *protoDecoder) managedFields(n *protoNode, v reflect.Value, data []byte) bool {
	raw, hasBytes := rawBytesOf(v)
	if !hasBytes || d.share != ShareManagedFields {
		defer rawBytesOf(v)
		return unmarshalInto(v, data)
	}
	known, ok := d.internPart(n.shape, data, func() (ref, bool) {
		ok := unmarshalInto(v, data)
		return refOf(raw), ok
	})
	known.assignTo(raw)
	return ok
}

// part fills in a pointer from one entry, or a slice or a map from a run of some number of them.
func (d *protoDecoder) part(n *protoNode, v reflect.Value, data []byte, number uint64) bool {
	if n.private {
		d.private++
	}
	if n.private || d.share != ShareParts {
		return d.fill(n, v, data, number)
	}
	if n.op == opPointer && n.wireType == protowire.VarintType {
		data = binary.LittleEndian.AppendUint64(d.digits[:0], number)
	}
	known, ok := d.internPart(n.shape, data, func() (ref, bool) {
		ok := d.fill(n, v, data, number)
		return refOf(v), ok
	})
	known.assignTo(v)
	return ok
}

func (d *protoDecoder) fill(n *protoNode, v reflect.Value, data []byte, number uint64) bool {
	switch count := int(number); n.op {
	case opSlice:
		v.Grow(count)
		v.SetLen(count)
		for i := range count {
			_, value, number, size := cutEntry(data)
			if data = data[size:]; !d.value(n.elem, v.Index(i), value, number) {
				return false
			}
		}
		return true
	case opStringMap:
		return d.stringMap(v, data, count)
	case opMap:
		return d.otherMap(n, v, data, count)
	default:
		v.Set(reflect.New(n.elem.goType))
		return d.value(n.elem, v.Elem(), data, number)
	}
}

// cutPair splits the first entry off a map's run. It must be a key and then a value of a wire type.
// Nil bytes are written as no value.
func cutPair(run []byte, valueType protowire.Type, isBytes bool) (key, value []byte, number uint64, rest []byte, ok bool) {
	_, pair, _, size := cutEntry(run)
	keyTag, key, _, keySize := cutEntry(pair)
	valueTag, value, number, valueSize := cutEntry(pair[keySize:])
	ok = keyTag == protowire.EncodeTag(1, protowire.BytesType) && keySize+valueSize == len(pair) &&
		(valueTag == protowire.EncodeTag(2, valueType) || (isBytes && valueSize == 0))
	return key, value, number, run[size:], ok
}

func (d *protoDecoder) stringMap(v reflect.Value, run []byte, count int) bool {
	entries := make(map[string]string, count)
	for len(run) > 0 {
		key, value, _, rest, ok := cutPair(run, protowire.BytesType, false)
		if !ok {
			return false
		}
		entries[d.intern(key)], run = d.intern(value), rest
	}
	v.Set(reflect.ValueOf(entries))
	return true
}

func (d *protoDecoder) otherMap(n *protoNode, v reflect.Value, run []byte, count int) bool {
	// It is out of the decoder while in use, since a type may contain itself.
	s := d.scratches[n]
	if !s.key.IsValid() {
		s = scratch{reflect.New(n.goType.Key()).Elem(), reflect.New(n.goType.Elem()).Elem()}
	}
	if d.scratches == nil {
		d.scratches = map[*protoNode]scratch{}
	}
	d.scratches[n] = scratch{}
	v.Set(reflect.MakeMapWithSize(n.goType, count))
	for len(run) > 0 {
		key, value, number, rest, ok := cutPair(run, n.elem.wireType, n.elem.op == opBytes)
		if !ok || !d.value(n.elem, s.value, value, number) {
			return false
		}
		s.key.SetString(d.intern(key))
		v.SetMapIndex(s.key, s.value)
		s.value.SetZero()
		run = rest
	}
	d.scratches[n] = s
	return true
}
