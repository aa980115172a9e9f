package wire

import (
	"bytes"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type protoObject interface {
	runtime.Object
	protoMessage
	Marshal() ([]byte, error)
}

// disturb changes one entry of a message, or of a message inside it.
func disturb(random *rand.Rand, message []byte) []byte {
	entries := slices.Collect(protoEntries(message))
	if len(entries) == 0 {
		return append(bytes.Clone(message), byte(random.Uint32()))
	}
	parts := make([][]byte, len(entries))
	for i, entry := range entries {
		parts[i] = entry.whole
	}
	at, other := random.IntN(len(parts)), random.IntN(len(parts))
	if len(entries[other].value) > len(entries[at].value) {
		at, other = other, at
	}
	number := entries[at].number
	switch choice := random.IntN(20); {
	case choice < 12 && len(entries[at].value) > 4:
		parts[at] = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), disturb(random, entries[at].value))
	case choice%8 == 0:
		parts[at], parts[other] = parts[other], parts[at]
	case choice%8 == 1:
		parts = slices.Insert(parts, other, parts[at])
	case choice%8 == 2:
		parts = slices.Insert(parts, at, parts[at])
	case choice%8 == 3:
		parts = slices.Delete(parts, at, at+1)
	case choice%8 == 4:
		parts[at] = parts[at][:random.IntN(len(parts[at]))]
	case choice%8 == 5:
		unknown := protowire.AppendTag(nil, protowire.Number(1+random.IntN(300)), protowire.Type(random.IntN(6)))
		parts = slices.Insert(parts, at, append(unknown, make([]byte, []int{1, 4, 8}[random.IntN(3)])...))
	case choice%8 == 6:
		parts[at] = protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), random.Uint64()>>random.IntN(64))
	default:
		parts[at] = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), nil)
	}
	return slices.Concat(parts...)
}

// One table sees all of a kind's messages, so a disturbed one that wrote to a shared part would show.
func TestDisturbedProtobufDecodesAsByItsOwnMethod(t *testing.T) {
	rounds := 12
	if os.Getenv("SOAK") != "" {
		rounds = 2000
	}
	byPlan := 0
	for i, kind := range apiKinds() {
		s := typed(kind, Options{Share: Sharing(i % 3)})
		original, ok := randomObjects(int64(i), s.kind.New)[1].(protoObject)
		if !ok {
			continue
		}
		random, r, data := rand.New(rand.NewPCG(1, uint64(i))), must(s.newObjectDecoder(asProtobuf)), must(original.Marshal())
		first := must(r.decodeProto(data, roleItem))
		before := first.DeepCopyObject()
		for range rounds {
			disturbed, want := disturb(random, data), s.kind.New()
			wantErr := want.(protoMessage).Unmarshal(disturbed)
			if got := r.decodeProtoByPlan(disturbed); got != nil && wantErr != nil {
				t.Fatalf("%v: we accept %q, which gives %v", kind, disturbed, wantErr)
			} else if got != nil {
				byPlan++
				same(t, kind.String(), want, got)
			}
		}
		same(t, "the first "+kind.String(), before, first)
	}
	if byPlan < 20*rounds {
		t.Errorf("the plans read only %d messages", byPlan)
	}
}

func TestAFieldWithTheWrongNumberStaysOutOfThePlan(t *testing.T) {
	n := protoPlanFor(reflect.TypeFor[corev1.Toleration]())
	key, value := n.fields[1], n.fields[3]
	if len(n.unplanned) > 0 || n.prove(1, key) == nil || n.prove(3, key) != nil || n.prove(1, value) != nil || n.prove(99, key) != nil {
		t.Error("the proof does not tell a toleration's key from its value")
	}
}

func TestAnEmptyListInAMapIsNotNil(t *testing.T) {
	kind := certificatesv1.SchemeGroupVersion.WithKind("CertificateSigningRequest")
	request := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{Extra: map[string]certificatesv1.ExtraValue{"scopes": {}}}}
	listed, watched := replies(asProtobuf, kind, &certificatesv1.CertificateSigningRequestList{}, request)
	typed(kind, Options{}).agreeOnAll(t, asProtobuf, 1, listed, watched)
}

// inherited has only the Unmarshal of what it embeds.
type inherited struct {
	corev1.Toleration
	Extra string `protobuf:"bytes,9,opt,name=extra"`
}

func TestOnlyGeneratedMethodsGetAPlan(t *testing.T) {
	if protoPlanFor(reflect.TypeFor[inherited]()) != nil || protoPlanFor(reflect.TypeFor[corev1.Pod]()) == nil {
		t.Error("a plan is made for the wrong type")
	}
}

func TestDeepProtobufIsLeftToItsOwnMethod(t *testing.T) {
	for _, kind := range apiKinds() {
		n := protoPlanFor(reflect.TypeOf(must(known.New(kind))).Elem())
		path := cycleIn(n, nil)
		if path == nil {
			continue
		}
		// The path ends by coming back to a node, so its last step can be repeated.
		var data []byte
		for _, number := range slices.Backward(slices.Concat(path, slices.Repeat(path[len(path)-1:], 200))) {
			data = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
		}
		s := typed(kind, Options{Share: ShareParts})
		r, want := must(s.newObjectDecoder(asProtobuf)), s.kind.New()
		must(0, want.(protoMessage).Unmarshal(data))
		if r.decodeProtoByPlan(data) != nil {
			t.Error("the plan has no limit on depth")
		}
		same(t, kind.String(), want, must(r.decodeProto(data, roleItem)))
		return
	}
	if !known.IsGroupRegistered("lifecycle.k8s.io") {
		t.Skip("no built-in kind of client-go v0.36 contains itself: make versions runs this test")
	}
	t.Error("no built-in kind contains itself any more: test with another type")
}

// cycleIn returns the field numbers that lead to a message and then to a field of its own type, or nil.
func cycleIn(n *protoNode, above []*protoNode) []protowire.Number {
	if n == nil || slices.Contains(above, n) {
		return nil
	}
	for number, member := range n.fields {
		inner := member.node
		for inner != nil && inner.elem != nil {
			inner = inner.elem
		}
		if inner == n {
			return []protowire.Number{protowire.Number(number)}
		}
		if rest := cycleIn(inner, append(above, n)); rest != nil {
			return append([]protowire.Number{protowire.Number(number)}, rest...)
		}
	}
	return nil
}
