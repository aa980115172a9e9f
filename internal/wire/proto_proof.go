package wire

import (
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/safeinformer/safeinformer/internal/layout"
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

	if entry == nil {
		return nil
	}
	if alike, changed := trial.readsAlike(entry); !alike || !changed {
		return nil
	}
	// Generated code may start a field or an element as empty, where a plan starts it as nil.
	for _, empty := range member.node.emptyEntries(number) {
		if alike, _ := trial.readsAlike(empty); !alike {
			return nil
		}
	}
	return entry
}

// readsAlike reports whether a message's plan and its own method read an entry alike, and whether it changes the message.
func (n *protoNode) readsAlike(entry []byte) (alike, changed bool) {
	d, ours, theirs := protoDecoder{interner: interner{table: NewTable(nil), budget: maxHeld}}, reflect.New(n.goType), reflect.New(n.goType)
	alike = d.message(n, layout.OfValue(ours.Elem()), entry) && unmarshals(theirs, entry) && reflect.DeepEqual(ours.Interface(), theirs.Interface())
	return alike, !ours.Elem().IsZero()
}

// emptyEntries returns the entries in which the value, or a map's value, is zero or has no bytes.
func (n *protoNode) emptyEntries(number protowire.Number) [][]byte {
	const key = "\x0a\x01k"
	tag := slices.Clip(protowire.AppendTag(nil, number, n.wireType))
	if n.op == opStringMap {
		return nil // A string is empty in one way only.
	} else if n.kind != reflect.Map {
		return [][]byte{append(tag, 0)}
	}
	entries := [][]byte{protowire.AppendString(tag, key+string(n.elem.emptyEntries(2)[0]))}
	if n.elem.op == opBytes {
		entries = append(entries, protowire.AppendString(tag, key))
	}
	return entries
}

// sampleEntry returns an entry whose value is not the type's zero, or nil.
func (n *protoNode) sampleEntry(number protowire.Number) []byte {
	tag := protowire.AppendTag(nil, number, n.wireType)
	switch n.op {
	case opBool:
		return append(tag, 1)
	case opInt32, opInt64:
		return protowire.AppendVarint(tag, ^uint64(1)) // Other encodings of integers differ for -2.
	case opString, opBytes:
		return protowire.AppendString(tag, "x")
	case opMessage, opMethod, opTime, opQuantity, opManagedFields:
		if n.sample == nil {
			return nil
		}
		return protowire.AppendBytes(tag, n.sample)
	case opStringMap:
		return protowire.AppendString(tag, "\x0a\x01k\x12\x01v")
	case opMap, opResourceList:
		return protowire.AppendBytes(tag, append([]byte("\x0a\x01k"), n.elem.sampleOrEmpty(2)...))
	default:
		return n.elem.sampleOrEmpty(number)
	}
}

// sampleOrEmpty returns an entry for the element of a pointer, a slice or a map. If the element has no
// sample an empty message will do, since even that changes the field.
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
