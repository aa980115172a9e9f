package wire

import (
	"bytes"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	serializerjson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// decodeFast fills in object from the value that data starts with. It returns the
// value's size, or 0 if it cannot.
func (r *reply) decodeFast(data []byte, object runtime.Object) (size int) {
	if r.stockOnly {
		return 0
	}
	plan, table := r.jsonPlan(), r.options.Table
	if r.fastJSON == nil {
		r.fastJSON = newJSONDecoder(plan, r.options)
	}
	d := r.fastJSON
	table.begin()
	// What was read counts even if the object is thrown away, since the table has its parts.
	defer func() { table.end(d.pos, r.order.unsorted) }()

	d.start(data)
	var ok bool
	if r.dynamic {
		object.(*unstructured.Unstructured).Object, ok = d.readObject(r.fields)
	} else if !plan.stockOnly {
		ok = d.value(plan.root, reflect.ValueOf(object).Elem())
	}
	if size = d.finish(); !ok {
		return 0
	}
	r.pruned = true
	return size
}

// decodeAhead is decodeFast for an item whose end is not known yet.
func (r *reply) decodeAhead(data []byte) (size int) {
	defer func() {
		if recover() != nil { // Decoding the frame will report it.
			r.fastJSON = nil
		}
	}()
	object := r.kind.New()
	if size = r.decodeFast(data, object); size > 0 {
		r.ahead = object
	}
	return size
}

func (r *reply) decodeJSON(data []byte, role role) (runtime.Object, error) {
	r.decoded = true
	if object := r.ahead; object != nil {
		r.ahead = nil
		return object, nil
	}
	if r.dynamic {
		return r.decodeUnstructured(data, role)
	}
	object := r.kind.New()
	if size := r.decodeFast(data, object); size > 0 && size == len(data) {
		if role == roleItem {
			return object, nil
		}
		if said, ok := object.GetObjectKind().(*metav1.TypeMeta); ok &&
			said.Kind != "" && said.Kind == r.kind.GroupVersionKind.Kind && said.APIVersion == r.apiVersion {
			*said = metav1.TypeMeta{}
			return object, nil
		}
	}
	if role == roleEvent {
		return r.decodeStock(data)
	}
	object, r.pruned = r.kind.New(), false
	return object, utiljson.Unmarshal(bytes.Clone(data), object)
}

func (r *reply) decodeUnstructured(data []byte, role role) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	if r.decodeFast(data, object) != len(data) {
		object.Object, r.pruned = map[string]any{}, false
		if err := utiljson.Unmarshal(data, &object.Object); err != nil {
			return nil, err
		}
	}
	if role == roleItem {
		if object.GetKind() == "" && object.GetAPIVersion() == "" {
			object.SetKind(strings.TrimSuffix(r.list.Kind, "List"))
			object.SetAPIVersion(r.list.APIVersion)
		}
		return object, nil
	}
	kind := object.GroupVersionKind()
	if kind.Kind != "" && kind.Version == "" {
		// The dynamic client would accept the key in another letter case.
		if loose, err := serializerjson.DefaultMetaFactory.Interpret(data); err == nil {
			kind = *loose
		}
	}
	switch {
	case kind.Kind == "" || kind.Version == "":
		return nil, errNoKind
	case kind == statusKind:
		return nil, errIsStatus
	}
	return object, nil
}
