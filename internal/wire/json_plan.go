package wire

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// jsonPlan says how to read one kind. It never changes once it is made.
//
// It covers the Go types that APIs are made of. For any other, such as a struct
// with a ",string" option or two fields of one name, client-go's decoder reads
// that part of the object.
type jsonPlan struct {
	root *jsonNode
	// stockOnly means that client-go's decoder must read the whole object.
	stockOnly bool
	// These are the lengths of a decoder's slices.
	scratches, guesses int
}

// jsonNode says how to read one Go type.
type jsonNode struct {
	goType reflect.Type
	kind   reflect.Kind
	memory layout.Type
	// read fills in a value of the type.
	read func(*jsonDecoder, *jsonNode, layout.Pointer) bool
	// readsNull means that read is called for null too.
	readsNull bool
	// shape is 0 unless the type is a pointer, a slice or a map, which objects can share.
	shape shapeID
	// private means that they must not.
	private bool
	// startsWithBytes says that the type is read by its own method, and that its first field is a []byte.
	startsWithBytes bool
	// elem is for a pointer, slice or map, and scratch for the last two.
	elem    *jsonNode
	scratch int
	// The rest is for a struct. Its guesses start at that index of a decoder's.
	isStruct bool
	fields   []jsonField
	byName   map[string]uint16
	guesses  int
}

type jsonField struct {
	// key is the name in quotes, with its colon.
	name, key string
	offset    uintptr
	node      *jsonNode
}

// jsonPlans has a *jsonPlan for each type.
var jsonPlans sync.Map

func jsonPlanFor(objectType reflect.Type) *jsonPlan {
	if plan, ok := jsonPlans.Load(objectType); ok {
		return plan.(*jsonPlan)
	}
	p := jsonPlanner{jsonPlan: &jsonPlan{}, nodes: map[reflect.Type]*jsonNode{}}
	p.root = p.node(objectType.Elem())
	// An object that unmarshals itself could read its TypeMeta in any way.
	p.stockOnly = p.stockOnly || unmarshalsItself(objectType.Elem())
	plan, _ := jsonPlans.LoadOrStore(objectType, p.jsonPlan)
	return plan.(*jsonPlan)
}

// keeping returns a plan that reads only some fields.
func (p *jsonPlan) keeping(f *Fields) *jsonPlan {
	kept := *p
	kept.root = p.root.keeping(f)
	kept.stockOnly = p.stockOnly || kept.root == nil
	return &kept
}

var jsonSkipped = &jsonNode{read: (*jsonDecoder).readNothing, readsNull: true}

// keeping copies the nodes that it changes, since other fields have them too. It returns nil if
// the fields to keep are inside a value that only client-go's decoder can read.
func (n *jsonNode) keeping(f *Fields) *jsonNode {
	if f == nil {
		return n
	}
	kept := *n
	switch {
	case n.elem != nil && n.goType.Kind() != reflect.Map:
		if kept.shape, kept.elem = newShapeID(), n.elem.keeping(f); kept.elem == nil {
			return nil
		}
	case n.isStruct:
		kept.fields = slices.Clone(n.fields)
		for i, field := range n.fields {
			if inside, keep := f.within(field.name); !keep {
				kept.fields[i].node = jsonSkipped
			} else if kept.fields[i].node = field.node.keeping(inside); kept.fields[i].node == nil {
				return nil
			}
		}
	case !f.others: // Otherwise only managedFields are dropped, which is done afterwards too.
		return nil
	}
	return &kept
}

type jsonPlanner struct {
	*jsonPlan
	nodes map[reflect.Type]*jsonNode
}

// copying are the common unmarshalers, which keep neither their argument nor
// their own address.
var copying = map[reflect.Type]bool{
	reflect.TypeFor[metav1.Time]():          true,
	reflect.TypeFor[metav1.MicroTime]():     true,
	reflect.TypeFor[metav1.Duration]():      true,
	reflect.TypeFor[metav1.FieldsV1]():      true,
	reflect.TypeFor[resource.Quantity]():    true,
	reflect.TypeFor[intstr.IntOrString]():   true,
	reflect.TypeFor[runtime.RawExtension](): true,
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func unmarshalsItself(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

// movable tells whether a decoded value cannot point into itself.
func movable(t reflect.Type) bool {
	switch {
	case unmarshalsItself(t):
		return copying[t]
	case t.Kind() == reflect.Array:
		return movable(t.Elem())
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if !movable(field.Type) {
				return false
			}
		}
	}
	return true
}

func (p *jsonPlanner) node(t reflect.Type) *jsonNode {
	if n, ok := p.nodes[t]; ok {
		return n
	}
	n := &jsonNode{goType: t, kind: t.Kind(), memory: layout.TypeOf(t)}
	p.nodes[t] = n
	if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		n.shape, n.private = newShapeID(), isPrivate(t)
	}
	switch {
	case t == reflect.TypeFor[metav1.FieldsV1]():
		n.read, n.readsNull = (*jsonDecoder).readManagedFields, true
		n.startsWithBytes = startsWithBytes(t)
	case t == reflect.TypeFor[resource.Quantity]():
		n.read, n.readsNull = (*jsonDecoder).readQuantity, true
	case t == reflect.TypeFor[metav1.Time]():
		n.read, n.readsNull = (*jsonDecoder).readTime, true
	case copying[t]:
		n.read, n.readsNull, n.startsWithBytes = (*jsonDecoder).readByMethod, true, startsWithBytes(t)
	case !unmarshalsItself(t):
		p.byKind(n)
	case t.Name() == "":
		// Whether client-go finds a method that an unnamed struct has by embedding
		// depends on how it got there.
		p.stockOnly = true
	case implements[json.Unmarshaler](t):
		n.read, n.readsNull = (*jsonDecoder).readCopyByMethod, true
	}
	if n.read == nil {
		n.read, n.readsNull = (*jsonDecoder).readStock, true
	}
	return n
}

// byKind leaves read nil for a type that it does not cover.
func (p *jsonPlanner) byKind(n *jsonNode) {
	switch t := n.goType; t.Kind() {
	case reflect.Bool:
		n.read = (*jsonDecoder).readBool
	case reflect.Int32:
		n.read = readJSONInt[int32]
	case reflect.Int64:
		n.read = readJSONInt[int64]
	case reflect.Int:
		n.read = readJSONInt[int]
	case reflect.Int16:
		n.read = readJSONInt[int16]
	case reflect.Int8:
		n.read = readJSONInt[int8]
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		n.read = (*jsonDecoder).readUint
	case reflect.Float32, reflect.Float64:
		n.read = (*jsonDecoder).readFloat
	case reflect.String:
		if t != reflect.TypeFor[json.Number]() {
			n.read = (*jsonDecoder).readString
		}
	case reflect.Interface:
		if t.NumMethod() == 0 {
			n.read = (*jsonDecoder).readInterface
		}
	case reflect.Pointer:
		if t.Name() == "" {
			n.read, n.elem = (*jsonDecoder).readPointer, p.node(t.Elem())
		}
	case reflect.Slice:
		n.read, n.elem = (*jsonDecoder).readSliceInPlace, p.node(t.Elem())
		if movable(t.Elem()) {
			n.read, n.scratch = (*jsonDecoder).readSlice, p.newScratch()
		}
	case reflect.Map:
		if t == reflect.TypeFor[map[string]string]() {
			n.read = (*jsonDecoder).readStringMap
		} else if t.Key().Kind() == reflect.String && !unmarshalsItself(t.Key()) && movable(t.Elem()) {
			n.read, n.elem, n.scratch = (*jsonDecoder).readMap, p.node(t.Elem()), p.newScratch()
		}
	case reflect.Struct:
		if n.byName = map[string]uint16{}; p.addFields(n, t, 0) {
			n.read, n.isStruct, n.guesses = (*jsonDecoder).readStruct, true, p.guesses
			p.guesses += len(n.fields) + 1
		}
	default:
	}
}

func (p *jsonPlanner) newScratch() int {
	p.scratches++
	return p.scratches - 1
}

// plainTag matches the struct tags whose options change nothing in decoding.
var plainTag = regexp.MustCompile(`^[\w$./@:+-]*(,(omitempty|omitzero|inline|))*$`)

// addFields gives n the fields of t, which is at offset within it. It returns false
// if they need the finer rules of encoding/json.
func (p *jsonPlanner) addFields(n *jsonNode, t reflect.Type, offset uintptr) bool {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-", !field.IsExported() && !field.Anonymous:
		case !plainTag.MatchString(tag):
			return false
		case field.Anonymous && name == "":
			if field.Type.Kind() != reflect.Struct || !p.addFields(n, field.Type, offset+field.Offset) {
				return false
			}
		default:
			name = cmp.Or(name, field.Name)
			if _, taken := n.byName[name]; taken || !field.IsExported() {
				return false
			}
			n.byName[name] = uint16(len(n.fields))
			n.fields = append(n.fields, jsonField{name, `"` + name + `":`, offset + field.Offset, p.node(field.Type)})
		}
	}
	return true
}
