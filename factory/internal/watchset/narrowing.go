package watchset

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// Narrowing says how a reload could take objects that still exist out of the store, as in
// `drops the namespace "a"`. It returns "" if it cannot. It looks at no object.
func (s *Set) Narrowing(e Propose) string {
	before, after := s.spec.selections(), spec{scope: e.Scope, clusterScoped: s.spec.clusterScoped}.selections()
	switch {
	case len(before) == 0:
		return ""
	case e.Client == OtherServer:
		return "moves to another server"
	case e.Client == UnknownServer:
		return "has a client that may reach another server"
	}
	for _, key := range s.spec.keys() {
		if _, read := after.of(key.Namespace); read || key.Namespace == config.NoNamespace {
			continue
		}
		if key.Namespace == metav1.NamespaceAll {
			return "goes from all namespaces to some"
		}
		return fmt.Sprintf("drops the namespace %q", key.Namespace)
	}
	for _, namespaces := range []selections{before, after} {
		for namespace := range namespaces {
			next, _ := after.of(namespace)
			if old, read := before.of(namespace); read && !next.Includes(old) {
				return "has another selector, filter or shard"
			}
		}
	}
	return ""
}

// IsClusterScoped reports whether the server has said that the resource has no namespaces.
func (s *Set) IsClusterScoped() bool { return s.spec.clusterScoped }

// selections has what is read in each namespace. "" stands for all that are not named.
type selections map[string]config.Selection

func (s spec) selections() selections {
	all := selections{}
	for _, key := range s.keys() {
		if key.Namespace != config.NoNamespace {
			all[key.Namespace] = key.Selection
		}
	}
	return all
}

func (all selections) of(namespace string) (selection config.Selection, read bool) {
	if selection, read = all[namespace]; !read {
		selection, read = all[metav1.NamespaceAll]
	}
	return selection, read
}
