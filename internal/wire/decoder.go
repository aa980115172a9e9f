package wire

import (
	"reflect"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// Kind describes a typed API object.
type Kind struct {
	// New and NewList return pointers to empty structs.
	New, NewList func() runtime.Object
	// GroupVersionKind is what watch events are expected to say. One that says
	// anything else is left to the codecs, which is slower.
	GroupVersionKind schema.GroupVersionKind
}

// Decoder reads the replies for one kind. It is safe for concurrent use.
type Decoder struct {
	codecs  runtime.ClientNegotiator
	kind    Kind
	options Options
	limit   int

	objectType reflect.Type
	// dynamic means *unstructured.Unstructured, under the dynamic client's rules.
	dynamic bool
	// anyList means that a list of any kind will do.
	anyList bool
	// metadata means *metav1.PartialObjectMetadata, read from objects of any kind.
	metadata bool
	// itemsNameKind is for a metadata decoder that is sent untrimmed objects. It says whether the last
	// list item had a TypeMeta, as a custom resource does. An event's object keeps its TypeMeta only if so.
	itemsNameKind atomic.Bool

	apiVersion string
	// fields are those that the options keep.
	fields *Fields
	// stockOnly says that our decoders are turned off.
	stockOnly bool
	jsonPlan  func() *jsonPlan
	// protoPlan returns nil if only the type's own Unmarshal can read it.
	protoPlan func() *protoNode
	// protoTypeMeta is how an event's envelope names the kind, or nil if the kind has no protobuf form.
	protoTypeMeta []byte
	layout        listLayout
}

// NewDecoder returns a decoder for a typed kind. The codecs must know the kind,
// its list and Status, and must neither convert nor default.
func NewDecoder(codecs runtime.ClientNegotiator, kind Kind, options Options) *Decoder {
	objectType, fields := reflect.TypeOf(kind.New()), options.Keep
	if options.DropManagedFields {
		fields = fields.without("metadata", "managedFields")
	}
	if options.Table == nil {
		options.Table = NewTable(nil)
	}
	return &Decoder{
		codecs:        codecs,
		kind:          kind,
		options:       options,
		limit:         MaxFrameBytes,
		objectType:    objectType,
		apiVersion:    kind.GroupVersionKind.GroupVersion().String(),
		fields:        fields,
		stockOnly:     WantsStockDecoders(),
		jsonPlan:      sync.OnceValue(func() *jsonPlan { return jsonPlanFor(objectType).keeping(fields) }),
		protoPlan:     sync.OnceValue(func() *protoNode { return protoPlanFor(objectType.Elem()).keeping(fields) }),
		protoTypeMeta: protoTypeMetaOf(kind),
		layout:        layoutOf(kind.NewList()),
	}
}

// DropsManagedFields returns Options.DropManagedFields.
func (d *Decoder) DropsManagedFields() bool { return d.options.DropManagedFields }

// HasUnusualLists reports whether a metadata decoder might not find the items in a list of this kind.
func (d *Decoder) HasUnusualLists() bool { return d.layout.unusual }

// With returns a decoder of the same kind that has other options.
func (d *Decoder) With(options Options) *Decoder {
	other := NewDecoder(d.codecs, d.kind, options)
	other.dynamic, other.anyList, other.metadata, other.layout = d.dynamic, d.anyList, d.metadata, d.layout
	return other
}

// NewUnstructuredDecoder returns a decoder of *unstructured.Unstructured. Like
// the dynamic client, it reads only JSON.
func NewUnstructuredDecoder(options Options) *Decoder {
	d := NewDecoder(metaCodecs(), Kind{
		New:     func() runtime.Object { return &unstructured.Unstructured{} },
		NewList: func() runtime.Object { return &unstructured.UnstructuredList{} },
	}, options)
	d.dynamic, d.anyList, d.layout = true, true, listLayout{jsonItems: "items"}
	return d
}

// NewMetadataDecoder returns a decoder of *metav1.PartialObjectMetadata. It also
// reads lists and events of whole objects, which a server sends if it cannot trim them.
func NewMetadataDecoder(options Options) *Decoder {
	d := NewDecoder(metaCodecs(), Kind{
		New:              func() runtime.Object { return &metav1.PartialObjectMetadata{} },
		NewList:          func() runtime.Object { return &metav1.PartialObjectMetadataList{} },
		GroupVersionKind: metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"),
	}, options)
	d.metadata, d.anyList = true, true
	return d
}

// metaCodecs read a scheme that nothing else can reach, or write to.
var metaCodecs = sync.OnceValue(func() runtime.ClientNegotiator {
	known := runtime.NewScheme()
	metav1.AddToGroupVersion(known, metav1.Unversioned)
	known.AddKnownTypes(metav1.SchemeGroupVersion, &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{})
	return runtime.NewClientNegotiator(serializer.NewCodecFactory(known).WithoutConversion(), metav1.SchemeGroupVersion)
})
