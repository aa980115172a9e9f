package wire

import (
	"bytes"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/compact"
)

// FuzzAtRest takes the objects of a watch, as a controller-runtime cache decodes them, through its format at rest.
func FuzzAtRest(f *testing.F) {
	kinds := apiKinds()
	for i := 0; i < len(kinds); i += 4 {
		for n, mediaType := range []string{asJSON, asJSON, asJSON, asProtobuf} {
			s := typed(kinds[i], Options{})
			if _, ok := s.kind.New().(protoMessage); !ok && mediaType == asProtobuf {
				continue
			}
			var events []byte
			for _, object := range randomObjects(int64(i), s.kind.New)[:2] {
				object.GetObjectKind().SetGroupVersionKind(kinds[i])
				events = append(events, event(mediaType, watch.Added, encode(mediaType, object))...)
			}
			f.Add(events, uint8(i), uint8(n))
		}
	}
	f.Fuzz(func(t *testing.T, events []byte, kind, how uint8) {
		read := func(options Options) (example runtime.Object, _ outcome) {
			s, mediaType := typed(kinds[int(kind)%len(kinds)], options), asJSON
			switch how % 4 {
			case 1:
				s = untyped(options)
			case 2:
				s = partial(options)
			case 3:
				mediaType = asProtobuf
			}
			return s.kind.New(), s.watch(mediaType, bytes.NewReader(events))
		}
		example, got := read(Options{Share: ShareNothing})
		_, want := read(Options{}) // The other fuzz targets compare this with client-go's.
		encoder := compact.NewEncoder(example)
		for range 4 {
			encoder.Encode(example) // It checks its first results itself, and would decline an object that it gets wrong.
		}
		for n, event := range got.Events {
			if encoded := encoder.Encode(event.Object); encoded != nil {
				got.Events[n].Object = encoded.Decode().(runtime.Object)
			}
		}
		same(t, "objects, from rest", want.Events, got.Events)
	})
}
