package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"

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
	// metaFirst means that the object's ObjectMeta is field 1.
	metaFirst bool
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
	shape.metaFirst = protoStructField(objectType, 1).Type == reflect.TypeFor[metav1.ObjectMeta]()
	shape.plainList = protoStructField(listType, 1).Type == reflect.TypeFor[metav1.ListMeta]() &&
		protoStructField(listType, 2).Type == reflect.SliceOf(objectType)
	return shape
}

// protoStructField returns a field with a nil Type if there is no such number.
func protoStructField(t reflect.Type, number protowire.Number) reflect.StructField {
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if parts := strings.Split(field.Tag.Get("protobuf"), ","); len(parts) > 1 && parts[1] == strconv.Itoa(int(number)) {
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
	object := r.kind.New()
	message, ok := object.(protoMessage)
	if !ok {
		return nil, kindError(fmt.Sprintf("%T has no protobuf form", object))
	}
	if r.options.DropManagedFields && r.proto.metaFirst {
		data = unmarshalLeanMeta(data, object)
	}
	return object, message.Unmarshal(data)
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

// unmarshalLeanMeta decodes the object's metadata without its managedFields, if
// they come last as usual, and returns what is left to decode.
func unmarshalLeanMeta(data []byte, object runtime.Object) []byte {
	const managedFields = 17
	accessor, isAccessor := object.(metav1.ObjectMetaAccessor)
	metadata, rest, ok := cutProtoField(data, 1)
	if !isAccessor || !ok {
		return data
	}
	var lean, dropped int
	for entry := range protoEntries(metadata) {
		switch {
		case entry.number == managedFields:
			dropped += len(entry.whole)
		case dropped > 0:
			return data
		default:
			lean += len(entry.whole)
		}
	}
	objectMeta, ok := accessor.GetObjectMeta().(*metav1.ObjectMeta)
	if !ok || lean+dropped != len(metadata) || objectMeta.Unmarshal(metadata[:lean]) != nil {
		return data
	}
	return rest
}
