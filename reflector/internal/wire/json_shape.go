package wire

import (
	"encoding"
	"reflect"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// jsonShape is what the fast decoder must know of a Go type, and of every type
// that it contains.
type jsonShape struct {
	// stockOnly means that JSON v2 might read the type differently.
	stockOnly bool
	// hasAny means that numbers need Kubernetes's rule for an interface.
	hasAny bool
	// mayAlias means that an UnmarshalJSON or UnmarshalText might keep its
	// argument. The contract forbids that, but client-go lets it work.
	mayAlias bool
}

// copying are the common unmarshalers, which are known to keep nothing.
var copying = map[reflect.Type]bool{
	reflect.TypeFor[metav1.Time]():          true,
	reflect.TypeFor[metav1.MicroTime]():     true,
	reflect.TypeFor[metav1.Duration]():      true,
	reflect.TypeFor[metav1.FieldsV1]():      true,
	reflect.TypeFor[resource.Quantity]():    true,
	reflect.TypeFor[intstr.IntOrString]():   true,
	reflect.TypeFor[runtime.RawExtension](): true,
}

// plainTag matches the struct tags that mean the same to both decoders. The
// "string" option is not among them: they differ over what may be quoted.
var plainTag = regexp.MustCompile(`^[\w$./@:+-]*(,(omitempty|omitzero|inline))*$`)

func jsonShapeOf(t reflect.Type) jsonShape {
	var shape jsonShape
	// Such an object, or a promoted method, could read TypeMeta in any way.
	shape.stockOnly = unmarshalsItself(t.Elem())
	shape.add(t, map[reflect.Type]bool{})
	return shape
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func unmarshalsItself(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t) || implements[json.UnmarshalerFrom](t)
}

func (s *jsonShape) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] || copying[t] {
		return
	}
	seen[t] = true
	if unmarshalsItself(t) {
		s.mayAlias = true
		// client-go knows no UnmarshalJSONFrom, and misses the methods that an
		// unnamed struct gets by embedding.
		s.stockOnly = s.stockOnly || implements[json.UnmarshalerFrom](t) || t.Name() == ""
		return
	}
	switch t.Kind() {
	case reflect.Interface:
		s.hasAny = true
		s.stockOnly = s.stockOnly || t != reflect.TypeFor[any]()
	case reflect.String:
		s.stockOnly = s.stockOnly || t.Name() == "Number" && strings.HasSuffix(t.PkgPath(), "json")
	case reflect.Map:
		s.stockOnly = s.stockOnly || t.Key().Kind() != reflect.String || unmarshalsItself(t.Key())
		s.add(t.Elem(), seen)
	case reflect.Pointer:
		s.stockOnly = s.stockOnly || t.Name() != ""
		s.add(t.Elem(), seen)
	case reflect.Slice, reflect.Array:
		s.add(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			tag := field.Tag.Get("json")
			if tag == "-" || !field.IsExported() && !field.Anonymous {
				continue
			}
			s.stockOnly = s.stockOnly || !plainTag.MatchString(tag)
			s.add(field.Type, seen)
		}
	default:
	}
}
