package wire

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// decodeWhole reads an event's object, of any kind, as a metadata decoder reads a
// list item. A server sends whole objects if it cannot trim them.
func (r *reply) decodeWhole(data []byte, bookmark bool) (runtime.Object, error) {
	var (
		object runtime.Object
		said   metav1.TypeMeta
		err    error
	)
	if r.format == formatJSON {
		object, err = r.decodeJSON(data, roleItem)
		said = object.(*metav1.PartialObjectMetadata).TypeMeta
	} else {
		var envelope runtime.Unknown
		body, hasMagic := bytes.CutPrefix(data, protoMagic)
		if !hasMagic || envelope.Unmarshal(body) != nil {
			return nil, kindError("it is not Kubernetes protobuf")
		}
		object, err = r.decodeProto(envelope.Raw, roleItem)
		said = metav1.TypeMeta{APIVersion: envelope.APIVersion, Kind: envelope.Kind}
	}
	// Nearly anything decodes as metadata.
	partial := object.(*metav1.PartialObjectMetadata)
	switch {
	case said.GroupVersionKind() == statusKind:
		return nil, errIsStatus
	case err != nil:
		return nil, err
	case bookmark && partial.ResourceVersion == "":
		return nil, kindError("it has no resourceVersion")
	case !bookmark && partial.Name == "":
		return nil, kindError("it has no name")
	}
	if !r.itemsNameKind.Load() {
		partial.TypeMeta = metav1.TypeMeta{}
	}
	return partial, nil
}
