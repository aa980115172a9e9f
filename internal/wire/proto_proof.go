package wire

import (
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
)

// Some struct tags in Kubernetes' own APIs have another number than the generated code. So a field
// enters a plan only once a sample of it has been decoded alike by the plan and by that code.

// prove returns an entry for the member that changes the message, or nil if the plan would read it wrongly.
func (n *protoNode) prove(number protowire.Number, member protoMember) []byte {
	if member.node == nil {
		return nil
	}
	entry := member.node.sampleEntry(number)
	trial := *n
	trial.fields = make([]protoMember, number+1)
	trial.fields[number] = member

	if entry == nil || !trial.readsAlike(entry) {
		return nil
	}
	// Generated code may start an element as empty, where a plan starts it as nil.
	if element := member.node.elem; element != nil && element.op == opMethod && !trial.readsAlike(member.node.entryOfEmpty(number)) {
		return nil
	}
	return entry
}

// readsAlike reports whether a message's plan and its own method read an entry as the same change.
func (n *protoNode) readsAlike(entry []byte) bool {
	table := NewTable(nil)
	table.begin(0)
	defer table.end(0, 0)
	ours, theirs := reflect.New(n.goType), reflect.New(n.goType)
	return (&protoDecoder{table: table}).message(n, ours.Elem(), entry) && unmarshals(theirs, entry) &&
		!ours.Elem().IsZero() && reflect.DeepEqual(ours.Interface(), theirs.Interface())
}

// entryOfEmpty returns an entry for a pointer, a slice or a map, whose element is an empty message.
func (n *protoNode) entryOfEmpty(number protowire.Number) []byte {
	tag := protowire.AppendTag(nil, number, protowire.BytesType)
	if n.op == opMap {
		return protowire.AppendString(tag, "\x0a\x01k\x12\x00")
	}
	return protowire.AppendBytes(tag, nil)
}

// sampleEntry returns an entry whose value is not the type's zero, or nil.
func (n *protoNode) sampleEntry(number protowire.Number) []byte {
	tag := protowire.AppendTag(nil, number, n.wireType)
	switch n.op {
	case opBool:
		return append(tag, 1)
	case opInt:
		return protowire.AppendVarint(tag, ^uint64(1)) // Other encodings of integers differ for -2.
	case opString, opBytes:
		return protowire.AppendString(tag, "x")
	case opMessage, opMethod:
		if n.sample == nil {
			return nil
		}
		return protowire.AppendBytes(tag, n.sample)
	case opStringMap:
		return protowire.AppendString(tag, "\x0a\x01k\x12\x01v")
	case opMap:
		return protowire.AppendBytes(tag, append([]byte("\x0a\x01k"), n.elem.sampleOrEmpty(2)...))
	default:
		return n.elem.sampleOrEmpty(number)
	}
}

// sampleOrEmpty is for the element of a pointer, a slice or a map, which even an empty message changes.
func (n *protoNode) sampleOrEmpty(number protowire.Number) []byte {
	if entry := n.sampleEntry(number); entry != nil {
		return entry
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), nil)
}

// sampleByTrial finds a sample for a type such as Time or Quantity, whose field 1 is a number or a string.
func sampleByTrial(t reflect.Type) []byte {
	for _, sample := range [][]byte{[]byte("\x08\x01"), []byte("\x0a\x011")} {
		if into := reflect.New(t); unmarshals(into, sample) && !into.Elem().IsZero() {
			return sample
		}
	}
	return nil
}

// unmarshals reports whether a pointer's Unmarshal accepts data.
func unmarshals(into reflect.Value, data []byte) (ok bool) {
	defer func() { _ = recover() }() // A method that panics has not accepted it.
	return into.Interface().(protoMessage).Unmarshal(data) == nil
}
