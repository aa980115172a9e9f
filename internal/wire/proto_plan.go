package wire

import (
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/internal/layout"
)

// protoOp is how a Go type is read from protobuf.
type protoOp uint8

const (
	opSkip protoOp = iota
	opBool
	opInt32
	opInt64
	opString
	opBytes
	opMessage
	// opMethod calls the type's own Unmarshal.
	opMethod
	// The next three are opMethod for a Time, a Quantity and a FieldsV1.
	opTime
	opQuantity
	opManagedFields
	opPointer
	// The last four read all of a field's entries at once.
	opSlice
	opMap
	opStringMap
	opResourceList
)

// protoNode says how to read one Go type. It never changes once its plan is made.
type protoNode struct {
	op       protoOp
	wireType protowire.Type
	goType   reflect.Type
	kind     reflect.Kind
	memory   layout.Type
	shape    shapeID
	// private means that objects must not share this pointer or slice.
	private bool
	// copies means that the type's Unmarshal is known to keep nothing of its argument.
	copies bool
	// elem is for a pointer, a slice or a map.
	elem *protoNode
	// fields has a message's by number. Its own Unmarshal reads those that have no node.
	fields []protoMember
	// unplanned has the indexes of the Go type's fields that have no node.
	unplanned []int
	// plainTags has a bit for each one-byte tag of a bool, an integer or a string.
	plainTags [2]uint64
	// sample is an encoding of a message that is not zero, or nil if none is known.
	sample []byte
}

type protoMember struct {
	node *protoNode
	// offset and index say where the field is in its struct.
	offset uintptr
	index  int
}

// highestField is well above any number that Kubernetes uses.
const highestField = 255

// protoNodes has the node of each type that has been planned. It is nil for one that cannot be.
var protoNodes = struct {
	sync.Mutex
	byType protoPlanner
}{byType: protoPlanner{}}

// protoPlanFor returns nil if only the type's own Unmarshal can read it.
func protoPlanFor(t reflect.Type) *protoNode {
	protoNodes.Lock()
	defer protoNodes.Unlock()
	if n := protoNodes.byType.node(t); n != nil && n.op == opMessage {
		return n
	}
	return nil
}

type protoPlanner map[reflect.Type]*protoNode

func (p protoPlanner) node(t reflect.Type) *protoNode {
	if n, planned := p[t]; planned {
		return n
	}
	p[t] = nil // Only a message may contain itself.
	n := &protoNode{
		goType: t, kind: t.Kind(), memory: layout.TypeOf(t),
		wireType: protowire.BytesType, shape: newShapeID(), private: isPrivate(t), copies: copying[t],
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[metav1.FieldsV1]():
		n.op, n.sample = opManagedFields, sampleByTrial(t)
	case t == reflect.TypeFor[metav1.Time]():
		n.op, n.sample = opTime, sampleByTrial(t)
	case t == reflect.TypeFor[resource.Quantity]():
		n.op, n.sample = opQuantity, sampleByTrial(t)
	case kind == reflect.Struct && isGenerated(t):
		n.op, p[t] = opMessage, n
		p.addMembers(n)
	case implements[protoMessage](t):
		n.op, n.sample = opMethod, sampleByTrial(t)
	case kind == reflect.Bool:
		n.op, n.wireType = opBool, protowire.VarintType
	case kind == reflect.Int32:
		n.op, n.wireType = opInt32, protowire.VarintType
	case kind == reflect.Int64:
		n.op, n.wireType = opInt64, protowire.VarintType
	case kind == reflect.String:
		n.op = opString
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		n.op = opBytes
	case t == reflect.TypeFor[map[string]string]():
		n.op = opStringMap
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map && t.Key().Kind() == reflect.String:
		if !p.addElem(n) {
			return nil
		}
	default:
		return nil
	}
	p[t] = n
	return n
}

func (p protoPlanner) addElem(n *protoNode) bool {
	t := n.goType
	if t.Elem().Kind() == reflect.Struct {
		delete(p, t) // The message may have a field of this type.
	}
	if n.elem = p.node(t.Elem()); n.elem == nil || n.elem.op >= opSlice {
		return false
	}
	switch {
	case t.Kind() == reflect.Pointer:
		n.op, n.wireType = opPointer, n.elem.wireType
	case t.Kind() == reflect.Slice:
		n.op, n.wireType = opSlice, n.elem.wireType
	case n.elem.op == opQuantity:
		n.op = opResourceList
	default:
		n.op = opMap
		return movable(t.Elem())
	}
	return true
}

// isGenerated reports whether go-to-protobuf wrote a struct's Unmarshal. Such a method reads each
// entry by itself into one field, so a plan can leave any of them to it.
func isGenerated(t reflect.Type) bool {
	method, found := reflect.PointerTo(t).MethodByName("Unmarshal")
	if !found || !implements[protoMessage](t) {
		return false
	}
	function := runtime.FuncForPC(method.Func.Pointer())
	file, _ := function.FileLine(function.Entry())
	// An empty message is an error if a field is required.
	return strings.HasSuffix(file, "/generated.pb.go") && unmarshals(reflect.New(t), nil)
}

func (p protoPlanner) addMembers(n *protoNode) {
	for field := range n.goType.Fields() {
		if field.Type == reflect.TypeFor[metav1.TypeMeta]() && field.Tag.Get("protobuf") == "" {
			continue // It is in the envelope.
		}
		number := numberOf(field)
		var sample []byte
		member := protoMember{offset: field.Offset, index: field.Index[0]}
		if number > 0 && number <= highestField && field.IsExported() {
			member.node = p.node(field.Type)
			sample = n.prove(number, member)
		}
		if sample == nil {
			n.unplanned = append(n.unplanned, member.index)
			continue
		}
		n.fields = append(n.fields, make([]protoMember, max(0, int(number)+1-len(n.fields)))...)
		if tag := protowire.EncodeTag(number, member.node.wireType); tag < 0x80 && member.node.op <= opString {
			n.plainTags[tag/64] |= 1 << (tag % 64)
		}
		if n.fields[number] = member; n.sample == nil {
			n.sample = sample
		}
	}
}

// numberOf returns the number in a field's tag, or 0.
func numberOf(field reflect.StructField) protowire.Number {
	if parts := strings.Split(field.Tag.Get("protobuf"), ","); len(parts) > 1 {
		if number, err := strconv.ParseInt(parts[1], 10, 32); err == nil {
			return protowire.Number(number)
		}
	}
	return 0
}

// keeping returns a node that reads only some fields, or nil if that takes the type's own Unmarshal.
// It copies the nodes that it changes, since other fields have them too.
func (n *protoNode) keeping(f *Fields) *protoNode {
	if f == nil || n == nil {
		return n
	}
	kept := *n
	kept.shape = newShapeID()
	switch {
	case n.op == opPointer, n.op == opSlice:
		if kept.elem = n.elem.keeping(f); kept.elem == nil {
			return nil
		}
	case n.op != opMessage, len(n.unplanned) > 0 && !f.others:
		return nil
	default:
		kept.fields = slices.Clone(n.fields)
		for number, member := range n.fields {
			if member.node == nil {
				continue
			}
			inside, keep := f.ofField(n.goType.Field(member.index))
			if !keep {
				kept.fields[number].node = skipped
			} else if kept.fields[number].node = member.node.keeping(inside); kept.fields[number].node == nil {
				return nil
			}
		}
	}
	return &kept
}

var skipped = &protoNode{op: opSkip}
