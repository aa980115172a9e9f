package wire

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	serializerjson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// decodeJSONByPlan decodes the value that data starts with. It returns that value's size, or 0 if it cannot.
func (o *objectDecoder) decodeJSONByPlan(data []byte) (object runtime.Object, size int) {
	if o.stockOnly {
		return nil, 0
	}
	plan := o.jsonPlan()
	if o.fastJSON == nil {
		o.fastJSON = newJSONDecoder(plan)
	}
	d := o.fastJSON
	d.interner = o.options.Table.begin(o.options.Share, o.order.unsorted)
	// What was read counts even if the object is thrown away, since the table has its parts.
	defer func() { d.table.end(&d.interner, d.pos) }()

	d.start(data)
	var ok bool
	if object = o.kind.New(); o.dynamic {
		object.(*unstructured.Unstructured).Object, ok = d.readObject(o.fields)
	} else if p, isOurs := o.addressOf(object); isOurs && !plan.stockOnly {
		ok = d.value(plan.root, p)
	}
	if size = d.finish(); !ok {
		return nil, 0
	}
	return object, size
}

// decodeJSONPrefix is decodeJSONByPlan for a list item whose end is not known yet.
func (o *objectDecoder) decodeJSONPrefix(data []byte) (object runtime.Object, size int) {
	defer func() {
		if recover() != nil { // Decoding the frame will report it.
			o.fastJSON = nil
		}
	}()
	return o.decodeJSONByPlan(data)
}

func (o *objectDecoder) decodeJSON(data []byte, role role) (runtime.Object, error) {
	if o.dynamic {
		return o.decodeUnstructured(data, role)
	}
	if object, size := o.decodeJSONByPlan(data); size > 0 && size == len(data) {
		if role == roleItem {
			return object, nil
		}
		if said, ok := object.GetObjectKind().(*metav1.TypeMeta); ok &&
			said.Kind != "" && said.Kind == o.kind.GroupVersionKind.Kind && said.APIVersion == o.apiVersion {
			*said = metav1.TypeMeta{}
			return object, nil
		}
	}
	if role != roleItem {
		return o.decodeStock(data)
	}
	object := o.kind.New()
	return o.pruned(object, utiljson.Unmarshal(bytes.Clone(data), object))
}

func (o *objectDecoder) decodeUnstructured(data []byte, role role) (runtime.Object, error) {
	decoded, size := o.decodeJSONByPlan(data)
	if size == 0 || size != len(data) {
		whole := &unstructured.Unstructured{Object: map[string]any{}}
		if err := utiljson.Unmarshal(data, &whole.Object); err != nil {
			return nil, err
		}
		decoded = o.options.Keep.Prune(whole)
	}
	object := decoded.(*unstructured.Unstructured)
	if role == roleItem {
		if object.GetKind() == "" && object.GetAPIVersion() == "" {
			object.SetKind(strings.TrimSuffix(o.listKind.Kind, "List"))
			object.SetAPIVersion(o.listKind.APIVersion)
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
