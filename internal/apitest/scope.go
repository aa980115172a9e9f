package apitest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// scope is what a request selects. Of a field selector it knows only the terms that
// exclude a namespace, or demand a name.
type scope struct {
	kind      Kind
	namespace string
	labels    labels.Selector
	fields    []string
}

func everyObjectOf(kind Kind) scope { return scope{kind: kind, labels: labels.Everything()} }

func scopeOf(kind Kind, r Request) scope {
	selector, err := labels.Parse(r.Param("labelSelector"))
	if err != nil {
		selector = labels.Nothing()
	}
	return scope{kind, r.Namespace(), selector, strings.Split(r.Param("fieldSelector"), ",")}
}

// selects reports whether an object of the scope's kind, which may be nil, is in scope.
func (s scope) selects(obj Object) bool {
	return obj != nil && (s.namespace == "" || s.namespace == obj.GetNamespace()) &&
		s.labels.Matches(labels.Set(obj.GetLabels())) &&
		!slices.Contains(s.fields, "metadata.namespace!="+obj.GetNamespace()) &&
		!slices.ContainsFunc(s.fields, func(term string) bool {
			name, isName := strings.CutPrefix(term, "metadata.name=")
			return isName && name != obj.GetName()
		})
}

// event returns a change as a watch of the scope shows it, or nil.
func (s scope) event(c change) []byte {
	switch was, is := s.selects(c.before), s.selects(c.after); {
	case c.resource != s.kind.Resource:
		return nil
	case is && !was:
		return s.kind.Event(watch.Added, c.after)
	case is:
		return s.kind.Event(c.event, c.after)
	case was:
		return s.kind.Event(watch.Deleted, atVersion(c.before, c.version))
	default:
		return nil
	}
}

// selectLocked returns the objects in a scope, by name.
func (s *Server) selectLocked(in scope) []Object {
	var names []string
	for key, obj := range s.objects {
		if key.resource == in.kind.Resource && in.selects(obj) {
			names = append(names, key.name)
		}
	}
	slices.Sort(names)
	objects := make([]Object, len(names))
	for i, name := range names {
		objects[i] = s.objects[key{in.kind.Resource, name}]
	}
	return objects
}
