package wire

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// A sequence is fuzzed as two objects and a script. Each byte of the script picks an object, or a
// variant of one, and a mode in which to decode it. All modes of all steps use one table.

// mode is a way to decode a kind.
type mode struct {
	subject
	// reference decodes a list item as client-go does.
	reference func(data []byte) (runtime.Object, error)
}

var (
	sequenceKinds = sync.OnceValue(func() []schema.GroupVersionKind {
		kinds := append([]schema.GroupVersionKind{podKind, shapesVersion.WithKind("Group"), shapesVersion.WithKind("Handmade")}, apiKinds()...)
		for n := range shapeCases {
			kinds = append(kinds, shapeKind(n))
		}
		return kinds
	})
	// sequenceFields has the paths to keep for each kind, or nil.
	sequenceFields = sync.OnceValue(func() (fields []*Fields) {
		for i, kind := range sequenceKinds() {
			var keep *Fields
			if kind.GroupVersion() != shapesVersion {
				keep = randomFields(int64(i), reflect.TypeOf(must(known.New(kind))))
			}
			fields = append(fields, keep)
		}
		return fields
	})
)

// modeOf reads a level of sharing, the fields to keep and the decoder from choice.
func modeOf(which int, mediaType string, table *Table, choice byte) mode {
	options := Options{Table: table, Share: min(Sharing(choice&3), ShareParts), DropManagedFields: choice&4 != 0}
	if choice&8 != 0 {
		options.Keep = sequenceFields()[which]
	}
	m := mode{subject: typed(sequenceKinds()[which], options)}
	if choice&16 != 0 && mediaType == asJSON {
		m.subject = untyped(options)
	}
	m.reference = func(data []byte) (runtime.Object, error) {
		object := m.kind.New()
		switch untyped, isUntyped := object.(runtime.Unstructured); {
		case mediaType == asProtobuf:
			return object, object.(protoMessage).Unmarshal(data)
		case isUntyped:
			content := map[string]any{}
			err := utiljson.Unmarshal(data, &content)
			if untyped.SetUnstructuredContent(content); err == nil && untyped.UnstructuredContent()["kind"] != "Thing" {
				return nil, errNoKind // What an item with no kind gets from its list is tested elsewhere.
			}
			return object, err
		default:
			return object, utiljson.Unmarshal(data, object)
		}
	}
	return m
}

// checkSequence compares the objects only at the end, when each could have spoiled another.
func checkSequence(t *testing.T, mediaType string, which int, script []byte, variant func(step int, choice byte) []byte) {
	table := NewTable(func() int { return 1 })
	table.objects = checkEvery // From here on it lends string caches.
	var got, want []watch.Event
	modes, decoders := map[byte]mode{}, map[byte]*objectDecoder{}
	for step, choice := range script[:min(len(script), 16)] {
		key := choice & 31
		if decoders[key] == nil {
			modes[key] = modeOf(which, mediaType, table, key)
			decoders[key] = must(modes[key].newObjectDecoder(mediaType))
		}
		m, data := modes[key], variant(step, choice>>5)
		expected, wantErr := m.reference(bytes.Clone(data))
		var decoded outcome
		switch err := decoded.take(watch.Added, Frame{decoder: decoders[key], role: roleItem, data: bytes.Clone(data)}); {
		case err != nil && wantErr == nil, err == nil && wantErr != nil && wantErr != errNoKind && m.fields == nil: //nolint:errorlint // It is never wrapped.
			t.Fatalf("step %d, %q as %v:\nour error: %v\nclient-go's: %v", step, data, m.objectType, err, wantErr)
		case err == nil && wantErr == nil:
			got, want = append(got, decoded.Events...), append(want, m.expected(watch.Added, expected))
		}
		switch step % 8 {
		case 3:
			table.changeMemosLocked(anyMemo.release)
		case 6:
			table.changeMemosLocked(anyMemo.age)
		case 7:
			if len(script)%16 == 9 {
				goruntime.GC()
			}
		}
	}
	same(t, "the objects", want, got)
	expectSafeSharing(t, got)
}

// everyMode has each level of sharing twice in a row, and then the other options.
var everyMode = [][]byte{{2, 2, 34, 2, 1, 1, 0, 66, 2}, {10, 42, 10, 6, 6, 5, 98, 130}, {18, 18, 50, 17, 26, 26, 22, 162, 194}}

// seedKinds returns the indexes of Pod, the two custom kinds and some of the others.
func seedKinds() (which []int) {
	for i := range sequenceKinds() {
		if i < 3 || i%9 == 0 {
			which = append(which, i)
		}
	}
	return which
}

func FuzzJSONSequence(f *testing.F) {
	for n, which := range seedKinds() {
		var objects [2]string
		for i := range objects {
			if kind := sequenceKinds()[which]; kind.GroupVersion() == shapesVersion {
				objects[i] = `{"kind":"Thing","spec":` + jsonValues[(7*which+31*i)%len(jsonValues)] + `}`
			} else {
				object := randomObjects(int64(which), func() runtime.Object { return must(known.New(kind)) })[1+i]
				object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Thing"})
				objects[i] = strings.TrimSpace(string(encode(asJSON, object)))
			}
		}
		f.Add(objects[0], objects[1], uint16(which), everyMode[n%len(everyMode)])
	}
	f.Fuzz(func(t *testing.T, a, b string, which uint16, script []byte) {
		checkSequence(t, asJSON, int(which)%len(sequenceKinds()), script, func(_ int, choice byte) []byte {
			// Joined, two objects have their keys twice.
			joined := strings.TrimSuffix(a, "}") + "," + strings.TrimPrefix(b, "{")
			return []byte([]string{a, b, joined, a[:len(a)/2] + b[len(b)/2:]}[choice%4])
		})
	})
}

func FuzzProtobufSequence(f *testing.F) {
	for n, which := range seedKinds() {
		kind := sequenceKinds()[which]
		if _, ok := must(known.New(kind)).(protoObject); ok && kind.GroupVersion() != shapesVersion {
			objects := randomObjects(int64(which), func() runtime.Object { return must(known.New(kind)) })
			f.Add(must(objects[1].(protoObject).Marshal()), must(objects[2].(protoObject).Marshal()), uint16(which), everyMode[n%len(everyMode)])
		}
	}
	fields := entry(1, string(must((&metav1.ObjectMeta{Name: "a"}).Marshal()))) + entry(2) + entry(3, "one") + entry(4, "a") + entry(5, "b")
	for which := range uint16(2) {
		f.Add([]byte(fields), []byte(entry(6, fields)), 1+which, everyMode[0])
	}
	f.Fuzz(func(t *testing.T, a, b []byte, fuzzed uint16, script []byte) {
		which := int(fuzzed) % len(sequenceKinds())
		if _, ok := must(known.New(sequenceKinds()[which])).(protoMessage); !ok || which > 2 && sequenceKinds()[which].GroupVersion() == shapesVersion {
			t.Skip("the kind has no protobuf form")
		}
		checkSequence(t, asProtobuf, which, script, func(step int, choice byte) []byte {
			if choice < 3 {
				return [][]byte{a, b, slices.Concat(a, b)}[choice]
			}
			// Changes to single bytes seldom leave the lengths right.
			return disturb(rand.New(rand.NewPCG(uint64(step+len(script)), uint64(choice)+uint64(len(b)))), a)
		})
	})
}
