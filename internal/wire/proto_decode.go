package wire

import (
	"bytes"
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// protoMessage is what go-to-protobuf generates. Unmarshal merges into what is
// there already, and copies what it keeps.
type protoMessage interface {
	Unmarshal(data []byte) error
}

// protoShape is what the fast path must know of a kind's messages.
type protoShape struct {
	// typeMeta is how an event's envelope names the kind.
	typeMeta []byte
	// plainList means that the list is a ListMeta in field 1 and items in field 2.
	plainList bool
}

func protoShapeOf(kind Kind) protoShape {
	var shape protoShape
	object := kind.New()
	if _, ok := object.(protoMessage); !ok {
		return shape
	}
	if !kind.GroupVersionKind.Empty() {
		var typeMeta runtime.TypeMeta
		typeMeta.SetGroupVersionKind(kind.GroupVersionKind)
		shape.typeMeta, _ = typeMeta.Marshal() // Two strings always marshal.
	}
	objectType, listType := reflect.TypeOf(object).Elem(), reflect.TypeOf(kind.NewList()).Elem()
	shape.plainList = protoStructField(listType, 1).Type == reflect.TypeFor[metav1.ListMeta]() &&
		protoStructField(listType, 2).Type == reflect.SliceOf(objectType)
	return shape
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

func (r *reply) decodeProto(data []byte, role role) (runtime.Object, error) {
	if role == roleEvent {
		body, ok := r.unwrapProto(data)
		if !ok {
			return r.decodeStock(data)
		}
		data = body
	}
	if object := r.decodeByPlan(data); object != nil {
		return object, nil
	}
	object := r.kind.New()
	message, ok := object.(protoMessage)
	if !ok {
		return nil, kindError(fmt.Sprintf("%T has no protobuf form", object))
	}
	return object, message.Unmarshal(data)
}

// decodeByPlan returns nil if it cannot.
func (r *reply) decodeByPlan(data []byte) runtime.Object {
	if r.stockOnly || r.protoPlan() == nil {
		return nil
	}
	d, object := &r.fastProto, r.kind.New()
	d.table, d.share, d.depth = r.options.Table, r.options.Share, 0
	d.table.begin()
	defer d.table.end(len(data), r.order.unsorted)
	if r.pruned = d.message(r.protoPlan(), reflect.ValueOf(object).Elem(), data); !r.pruned {
		return nil
	}
	return object
}

// unwrapProto returns the object in an envelope that is laid out as usual, and
// names the expected kind.
func (r *reply) unwrapProto(envelope []byte) (body []byte, ok bool) {
	rest, hasMagic := bytes.CutPrefix(envelope, protoMagic)
	typeMeta, rest, _ := cutProtoField(rest, 1)
	body, rest, hasBody := cutProtoField(rest, 2)
	_, rest, _ = cutProtoField(rest, 3)
	_, rest, _ = cutProtoField(rest, 4)
	return body, hasMagic && hasBody && len(rest) == 0 && len(typeMeta) > 0 && bytes.Equal(typeMeta, r.proto.typeMeta)
}
