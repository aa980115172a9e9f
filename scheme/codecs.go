package scheme

import (
	"io"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Codecs returns JSON, YAML and protobuf serializers that follow later
// registrations. Like those of a generated clientset they neither convert nor
// default, so the result suits rest.Config.NegotiatedSerializer.
func (r *Registry) Codecs() runtime.NegotiatedSerializer {
	formats := slices.Clone(empty.formats)
	for i := range formats {
		// Every snapshot lists the same formats in the same order.
		follow := func(pick func(*runtime.SerializerInfo) runtime.Serializer) runtime.Serializer {
			if pick(&empty.formats[i]) == nil {
				return nil
			}
			return liveSerializer(func() runtime.Serializer { return pick(&r.Snapshot().formats[i]) })
		}
		format := &formats[i]
		format.Serializer = follow(func(f *runtime.SerializerInfo) runtime.Serializer { return f.Serializer })
		format.PrettySerializer = follow(func(f *runtime.SerializerInfo) runtime.Serializer { return f.PrettySerializer })
		format.StrictSerializer = follow(func(f *runtime.SerializerInfo) runtime.Serializer { return f.StrictSerializer })
		if format.StreamSerializer != nil {
			stream := *format.StreamSerializer
			stream.Serializer = follow(func(f *runtime.SerializerInfo) runtime.Serializer { return f.StreamSerializer.Serializer })
			format.StreamSerializer = &stream
		}
	}
	return &liveCodecs{registry: r, formats: formats}
}

// ParameterCodec returns a codec for URL parameters that follows later
// registrations.
func (r *Registry) ParameterCodec() runtime.ParameterCodec { return liveParameters{r} }

type liveCodecs struct {
	registry *Registry
	formats  []runtime.SerializerInfo
}

func (c *liveCodecs) SupportedMediaTypes() []runtime.SerializerInfo { return c.formats }

func (c *liveCodecs) EncoderForVersion(encoder runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	return runtime.WithVersionEncoder{Version: version, Encoder: encoder, ObjectTyper: liveTyper{c.registry}}
}

func (c *liveCodecs) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	return runtime.WithoutVersionDecoder{Decoder: decoder}
}

// liveSerializer hands each call to the serializer of the current snapshot.
type liveSerializer func() runtime.Serializer

func (current liveSerializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return current().Decode(data, defaults, into)
}

func (current liveSerializer) Encode(obj runtime.Object, w io.Writer) error {
	return current().Encode(obj, w)
}

func (current liveSerializer) Identifier() runtime.Identifier { return current().Identifier() }

type liveTyper struct{ registry *Registry }

func (t liveTyper) ObjectKinds(obj runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	return t.registry.Snapshot().ObjectKinds(obj)
}

func (t liveTyper) Recognizes(kind schema.GroupVersionKind) bool {
	return t.registry.Snapshot().Recognizes(kind)
}

type liveParameters struct{ registry *Registry }

func (p liveParameters) DecodeParameters(values url.Values, from schema.GroupVersion, into runtime.Object) error {
	return p.registry.Snapshot().parameters.DecodeParameters(values, from, into)
}

func (p liveParameters) EncodeParameters(obj runtime.Object, to schema.GroupVersion) (url.Values, error) {
	return p.registry.Snapshot().parameters.EncodeParameters(obj, to)
}
