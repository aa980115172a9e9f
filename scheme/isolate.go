package scheme

import (
	"io"
	"net/url"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/features"
	"k8s.io/klog/v2"
)

// Isolate takes a clientset's typed calls off its global scheme, so that a later AddToScheme
// cannot crash them. It takes the three variables of the clientset's scheme package:
//
//	scheme.Isolate(clientscheme.Scheme, &clientscheme.Codecs, &clientscheme.ParameterCodec)
//
// Call it at start-up, before any clientset is built and while nothing else uses the
// variables. It returns a registry that starts as a copy of global. The codecs then look for a
// kind in that registry, and in global only if it is not there. So a kind that is added to
// global later still works, but is safe only if it is added to the registry.
//
// It does not cover:
//   - code that is handed global itself, such as an event recorder: give that [Registry.Copy];
//   - clientsets that were built before the call, or with the ClientsAllowCBOR feature gate on.
//
// Conversions, defaults and a known Go type's further kinds are fixed at the call. So the
// codecs that convert, such as UniversalDecoder and LegacyCodec, refuse a later kind. Typed
// clients, WithoutConversion and UniversalDeserializer do not convert.
//
// A second call returns the same registry and changes nothing. If the variables do not belong
// together, Isolate logs that, leaves them as they are, and returns a copy of global.
func Isolate(global *runtime.Scheme, codecs *serializer.CodecFactory, parameters *runtime.ParameterCodec) *Registry {
	logger := klog.Background()
	if global == nil || codecs == nil || parameters == nil || *parameters == nil {
		logger.Error(nil, "scheme.Isolate has no effect: an argument is nil")
		return From(global)
	}
	if isolated, ok := (*parameters).(isolatedParameters); ok && isolated.global == global {
		return isolated.registry
	}

	known := layered{registry: From(global), global: global}
	rebound, ok := rebind(*codecs, known)
	if !ok {
		logger.Error(nil, "scheme.Isolate has no effect: the codecs were not built on the scheme that it was given", "scheme", global.Name())
		return known.registry
	}
	formats := rebound.SupportedMediaTypes() // This is the factory's own slice.
	for i := range formats {
		formats[i].Serializer = isolatedSerializer{formats[i].Serializer, known, known.registry.Snapshot()}
	}
	*codecs, *parameters = rebound, isolatedParameters{known, *parameters}
	if features.FeatureGates().Enabled(features.ClientsAllowCBOR) {
		logger.Error(nil, "scheme.Isolate does not cover typed calls: with the ClientsAllowCBOR feature gate on, clientsets build their codecs on the global scheme")
	}
	return known.registry
}

// layered looks in a registry, and in the global scheme only for what the registry lacks.
type layered struct {
	registry *Registry
	global   *runtime.Scheme
}

func (l layered) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	if known := l.registry.Snapshot(); known.Recognizes(kind) {
		return known.New(kind)
	}
	return l.global.New(kind)
}

func (l layered) Recognizes(kind schema.GroupVersionKind) bool {
	return l.registry.Snapshot().Recognizes(kind) || l.global.Recognizes(kind)
}

func (l layered) ObjectKinds(obj runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	kinds, unversioned, err := l.registry.Snapshot().ObjectKinds(obj)
	if runtime.IsNotRegisteredError(err) {
		return l.global.ObjectKinds(obj)
	}
	return kinds, unversioned, err
}

// isolatedSerializer does for later kinds what a CodecFactory does only for those in its own
// scheme, which cannot change.
type isolatedSerializer struct {
	runtime.Serializer
	known     layered
	atTheCall *Snapshot
}

// Encode writes the apiVersion and kind of an object of a later type. Those that the object has
// stay only if they are one of its type's.
func (s isolatedSerializer) Encode(obj runtime.Object, w io.Writer) error {
	if _, registered := s.atTheCall.IsUnversioned(obj); registered {
		return s.Serializer.Encode(obj, w)
	}
	if kinds, _, err := s.known.ObjectKinds(obj); err != nil || slices.Contains(kinds, obj.GetObjectKind().GroupVersionKind()) {
		return s.Serializer.Encode(obj, w)
	}
	return runtime.WithVersionEncoder{Encoder: s.Serializer, ObjectTyper: s.known}.Encode(obj, w)
}

// Decode fills into even if only the global scheme has that kind for its type. A REST client
// would take a new object for success, and leave the caller's empty.
func (s isolatedSerializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, kind, err := s.Serializer.Decode(data, defaults, into)
	if obj != nil && reflect.TypeOf(obj) == reflect.TypeOf(into) && reflect.TypeOf(obj).Kind() == reflect.Pointer && obj != into {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(obj).Elem())
		obj = into
	}
	return obj, kind, err
}

// isolatedParameters uses the clientset's own codec only for what the registry lacks.
type isolatedParameters struct {
	layered
	original runtime.ParameterCodec
}

func (p isolatedParameters) EncodeParameters(obj runtime.Object, to schema.GroupVersion) (url.Values, error) {
	values, err := p.registry.ParameterCodec().EncodeParameters(obj, to)
	if runtime.IsNotRegisteredError(err) {
		return p.original.EncodeParameters(obj, to)
	}
	return values, err
}

func (p isolatedParameters) DecodeParameters(values url.Values, from schema.GroupVersion, into runtime.Object) error {
	err := p.registry.ParameterCodec().DecodeParameters(values, from, into)
	if runtime.IsNotRegisteredError(err) {
		return p.original.DecodeParameters(values, from, into)
	}
	return err
}
