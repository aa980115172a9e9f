package store

import (
	"iter"
	"maps"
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
	return owners{strays: map[string]*Stream{}, nobody: &Stream{keys: sets.Set[string]{}}}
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
	if o.ownerOf(key) != stream {
		o.release(key)
		if o.ownerOf(key) != stream {
			o.strays[key] = stream
		}
	}
	if stream.keys != nil {
		stream.keys.Insert(key)
	}
}

func (o *owners) release(key string) {
	delete(o.ownerOf(key).keys, key)
	delete(o.strays, key)
}

// keysOf returns those keys of objects that belong to stream.
func (o *owners) keysOf(stream *Stream, objects map[string]any) iter.Seq[string] {
	if stream.keys != nil {
		return maps.Keys(stream.keys)
	}
	alone := len(o.serving) == 1 && stream.serving
	return func(yield func(string) bool) {
		for key := range objects {
			if (alone || o.ownerOf(key) == stream) && !yield(key) {
				return
			}
		}
	}
}
