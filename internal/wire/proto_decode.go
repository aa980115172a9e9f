package wire

import (
	"bytes"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
)

// protoMessage is what go-to-protobuf generates. Unmarshal merges into what is there already.
// A generated one copies what it keeps, but it may call a hand-written one that does not.
type protoMessage interface {
	Unmarshal(data []byte) error
}

func protoTypeMetaOf(kind Kind) []byte {
	if _, ok := kind.New().(protoMessage); !ok || kind.GroupVersionKind.Empty() {
		return nil
	}
	var typeMeta runtime.TypeMeta
	typeMeta.SetGroupVersionKind(kind.GroupVersionKind)
	data, _ := typeMeta.Marshal() // Two strings always marshal.
	return data
}

// protoStructField returns a field with a nil Type if there is no such number.
func protoStructField(t reflect.Type, number protowire.Number) reflect.StructField {
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if numberOf(field) == number {
				return field
			}
		}
	}
	return reflect.StructField{}
}

func (o *objectDecoder) decodeProto(data []byte, role role) (runtime.Object, error) {
	if role != roleItem {
		body, ok := o.unwrapProto(data)
		if !ok {
			return o.decodeStock(data)
		}
		data = body
	}
	if object := o.decodeProtoByPlan(data); object != nil {
		return object, nil
	}
	object := o.kind.New()
	message, ok := object.(protoMessage)
	if !ok {
		return nil, kindError(fmt.Sprintf("%T has no protobuf form", object))
	}
	return o.pruned(object, message.Unmarshal(bytes.Clone(data)))
}

// decodeProtoByPlan returns nil if it cannot.
func (o *objectDecoder) decodeProtoByPlan(data []byte) runtime.Object {
	if o.stockOnly || o.protoPlan() == nil {
		return nil
	}
	d, object := &o.fastProto, o.kind.New()
	p, ok := o.addressOf(object)
	if !ok {
		return nil
	}
	d.interner, d.depth = o.options.Table.begin(o.options.Share, o.order.unsorted), 0
	d.cacheOnlyUpTo = max(o.order.longestNotWorthFinding(), d.cache.longestNotWorthFinding())
	defer d.table.end(&d.interner, len(data))
	if !d.message(o.protoPlan(), p, data) {
		return nil
	}
	return object
}

// unwrapProto returns the object in an envelope that is laid out as usual, and
// names the expected kind.
func (o *objectDecoder) unwrapProto(envelope []byte) (body []byte, ok bool) {
	rest, hasMagic := bytes.CutPrefix(envelope, protoMagic)
	typeMeta, rest, _ := cutProtoField(rest, 1)
	body, rest, hasBody := cutProtoField(rest, 2)
	_, rest, _ = cutProtoField(rest, 3)
	_, rest, _ = cutProtoField(rest, 4)
	return body, hasMagic && hasBody && len(rest) == 0 && len(typeMeta) > 0 && bytes.Equal(typeMeta, o.protoTypeMeta)
}
