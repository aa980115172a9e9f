package wire

import (
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/safeinformer/safeinformer/internal/layout"
)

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

func (d *protoDecoder) stringMap(p layout.Pointer, run []byte, count int) bool {
	entries := make(map[string]string, count)
	layout.Store(p, entries)
	for len(run) > 0 {
		key, value, _, rest, ok := cutPair(run, protowire.BytesType, false)
		if !ok {
			return false
		}
		entries[d.intern(key)], run = d.intern(value), rest
	}
	return true
}

// resourceList spares reflection the commonest map after that of strings. Its keys may be of any string type.
func (d *protoDecoder) resourceList(p layout.Pointer, run []byte, count int) bool {
	entries := make(map[string]resource.Quantity, count)
	layout.Store(p, entries)
	for len(run) > 0 {
		key, value, _, rest, ok := cutPair(run, protowire.BytesType, false)
		if !ok {
			return false
		}
		quantity, ok := d.quantity(value, false)
		if !ok {
			return false
		}
		entries[d.intern(key)], run = quantity, rest
	}
	return true
}

func (d *protoDecoder) otherMap(n *protoNode, p layout.Pointer, run []byte, count int) bool {
	entries, s := reflect.MakeMapWithSize(n.goType, count), d.scratches[n]
	n.memory.Value(p).Set(entries)
	if d.scratches == nil {
		d.scratches = map[*protoNode]scratch{}
	}
	if !s.key.IsValid() {
		s = scratch{reflect.New(n.goType.Key()).Elem(), reflect.New(n.goType.Elem()).Elem()}
	}
	d.scratches[n] = scratch{} // It is out of the decoder while in use, since a type may contain itself.
	for len(run) > 0 {
		key, value, number, rest, ok := cutPair(run, n.elem.wireType, n.elem.op == opBytes)
		if !ok || !d.value(n.elem, layout.OfValue(s.value), value, number) {
			return false
		}
		s.key.SetString(d.intern(key))
		entries.SetMapIndex(s.key, s.value)
		s.value.SetZero()
		run = rest
	}
	s.key.SetZero()
	d.scratches[n] = s
	return true
}
