package wire

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// decodeMetadataOf reads an event's object, of any kind, as a metadata decoder reads a
// list item. A server sends whole objects if it cannot trim them.
func (o *objectDecoder) decodeMetadataOf(data []byte, role role) (runtime.Object, error) {
	var (
		object runtime.Object
		said   metav1.TypeMeta
		err    error
	)
	if o.format == formatJSON {
		object, err = o.decodeJSON(data, roleItem)
		said = object.(*metav1.PartialObjectMetadata).TypeMeta
	} else {
		var envelope runtime.Unknown
		body, hasMagic := bytes.CutPrefix(data, protoMagic)
		if !hasMagic || envelope.Unmarshal(body) != nil {
			return nil, kindError("it is not Kubernetes protobuf")
		}
		object, err = o.decodeProto(envelope.Raw, roleItem)
		said = metav1.TypeMeta{APIVersion: envelope.APIVersion, Kind: envelope.Kind}
	}
	// Nearly anything decodes as metadata.
	partial := object.(*metav1.PartialObjectMetadata)
	switch {
	case said.GroupVersionKind() == statusKind:
		return nil, errIsStatus
	case err != nil:
		return nil, err
	case role == roleBookmark && partial.ResourceVersion == "":
		return nil, kindError("it has no resourceVersion")
	case role != roleBookmark && partial.Name == "":
		return nil, kindError("it has no name")
	}
	if !o.itemsNameKind.Load() {
		partial.TypeMeta = metav1.TypeMeta{}
	}
	return partial, nil
}
