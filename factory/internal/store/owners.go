package store

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// owners knows which stream each stored object belongs to. As a rule that is the
// stream that serves the namespace in its key, so only exceptions take memory.
type owners struct {
	serving map[string]*Stream // by namespace; nil before the first cut-over
	// strays are the exceptions, such as objects that a transform moved to another namespace.
	strays map[string]*Stream
	// nobody has what the program itself wrote outside the namespaces that are served.
	nobody *Stream
}

func newOwners() owners {
	return owners{strays: map[string]*Stream{}, nobody: &Stream{}}
}

// streamFor returns the stream that serves a namespace, or nobody.
func (o *owners) streamFor(namespace string) *Stream {
	if stream := o.serving[namespace]; stream != nil {
		return stream
	}
	if stream := o.serving[""]; stream != nil {
		return stream
	}
	return o.nobody
}

func (o *owners) ownerOf(key string) *Stream {
	if stream := o.strays[key]; stream != nil {
		return stream
	}
	return o.streamFor(namespaceOf(key))
}

func namespaceOf(key string) string {
	if namespace, _, namespaced := strings.Cut(key, "/"); namespaced {
		return namespace
	}
	return ""
}

func (o *owners) assign(key string, stream *Stream) {
	if o.ownerOf(key) == stream {
		return
	}
	if o.release(key); o.ownerOf(key) != stream {
		if stream.strays == nil {
			stream.strays = sets.Set[string]{}
		}
		o.strays[key] = stream
		stream.strays.Insert(key)
	}
}

func (o *owners) release(key string) {
	if stream := o.strays[key]; stream != nil {
		delete(stream.strays, key)
		delete(o.strays, key)
	}
}

// servedBy returns the namespaces that a stream serves. For a stream of all, they are those that the map has.
func servedBy[V any](o *owners, stream *Stream, byNamespace map[string]V) []string {
	namespaces := []string{stream.key.Namespace}
	if stream.key.Namespace == "" {
		namespaces = slices.Collect(maps.Keys(byNamespace))
	}
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return o.streamFor(namespace) != stream })
}

// keysOf returns the keys in the table that belong to stream.
func (o *owners) keysOf(stream *Stream, t *table) []string {
	keys := stream.strays.UnsortedList()
	for _, namespace := range servedBy(o, stream, t.stamps) {
		keys = slices.Grow(keys, len(t.stamps[namespace]))
		for key := range t.stamps[namespace] {
			if o.strays[key] == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
