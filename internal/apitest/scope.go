package apitest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// scope is what a request selects. Of a field selector it knows only the terms that
// exclude a namespace.
type scope struct {
	namespace string
	labels    labels.Selector
	fields    []string
}

func scopeOf(r Request) scope {
	selector, err := labels.Parse(r.Param("labelSelector"))
	if err != nil {
		selector = labels.Nothing()
	}
	return scope{r.Namespace(), selector, strings.Split(r.Param("fieldSelector"), ",")}
}

// selects reports whether the cactus, which may be nil, is in scope.
func (s scope) selects(cactus *gardenv1.Cactus) bool {
	return cactus != nil && (s.namespace == "" || s.namespace == cactus.Namespace) &&
		s.labels.Matches(labels.Set(cactus.Labels)) &&
		!slices.Contains(s.fields, "metadata.namespace!="+cactus.Namespace)
}

// event returns a change as a watch of the scope shows it, or nil.
func (s scope) event(c change) []byte {
	switch was, is := s.selects(c.before), s.selects(c.cactus); {
	case is && !was:
		return Event(watch.Added, c.cactus)
	case is:
		return Event(c.kind, c.cactus)
	case was:
		last := c.before.DeepCopy()
		last.ResourceVersion = c.cactus.ResourceVersion
		return Event(watch.Deleted, last)
	default:
		return nil
	}
}

// selectLocked returns the cacti in a scope, by name.
func (s *Server) selectLocked(in scope) []*gardenv1.Cactus {
	var names []string
	for name, cactus := range s.cacti {
		if in.selects(cactus) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	cacti := make([]*gardenv1.Cactus, len(names))
	for i, name := range names {
		cacti[i] = s.cacti[name]
	}
	return cacti
}
