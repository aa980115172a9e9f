package watchset

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// Target is what a stream reads in its namespace.
type Target struct {
	// Tweak is carried for the informer. Only the Selection that it gave is compared.
	Tweak     func(*metav1.ListOptions)
	Selection config.Selection
	Objects   config.ObjectOptions
	// Optional makes a 403 for the namespace count as an answer.
	Optional bool
	// InShard says that the namespace is whole in any shard that Selection has. So its stream
	// can stay when the shard changes.
	InShard bool
}

// Scope has a target for each namespace, and is not empty. The name "" stands for all
// namespaces but those that are named beside it.
type Scope map[string]Target

// For returns the target of a stream. That of a cluster-scoped resource is the one for
// "" or, if there is none, for the first namespace.
func (s Scope) For(namespace string) Target {
	if target, found := s[namespace]; found {
		return target
	}
	return s[s.First()]
}

// First returns the namespace that sorts first.
func (s Scope) First() string { return slices.Min(slices.Collect(maps.Keys(s))) }

// Epoch tells whether the versions of two streams can be compared: only if it is equal.
type Epoch struct {
	// Server counts the moves to a server that was known to be another.
	Server int
	// Client counts the new clients for which that could not be ruled out.
	Client int
}

// Key is all that decides a stream's contents.
type Key struct {
	Epoch     Epoch
	Namespace string
	// Except has the namespaces that a stream of all leaves to others, joined by commas.
	Except    string
	Selection config.Selection
	Objects   config.ObjectOptions
}

// spec is what an informer is to hold.
type spec struct {
	scope Scope
	epoch Epoch
	// optional makes a 404 count as an empty answer.
	optional bool
	// clusterScoped says that the server has told us that the resource has no namespaces.
	clusterScoped bool
}

// Policy returns what excuses the stream of a namespace from having a list. optional says that
// the kind is. The stream of no namespace has nothing to wait for.
func (s Scope) Policy(namespace string, optional bool) retry.Policy {
	return retry.Policy{Optional: optional || namespace == config.NoNamespace, OptionalNamespace: namespace != metav1.NamespaceAll && s[namespace].Optional}
}

// conditionOf returns the one that a stream has, or would have, under this spec.
func (s spec) conditionOf(asker *stream, state retry.State) retry.Condition {
	return s.scope.Policy(asker.key.Namespace, s.optional).Condition(state, asker.phase != Listing)
}

// keys returns those of the streams that the spec calls for, by namespace.
func (s spec) keys() []Key {
	namespaces := []string{metav1.NamespaceAll}
	if !s.clusterScoped {
		namespaces = slices.Sorted(maps.Keys(s.scope))
	}
	keys := make([]Key, len(namespaces))
	for n, namespace := range namespaces {
		target := s.scope.For(namespace)
		keys[n] = Key{Epoch: s.epoch, Namespace: namespace, Selection: target.Selection, Objects: target.Objects}
		if namespace == metav1.NamespaceAll {
			keys[n].Except = strings.Join(namespaces[1:], ",")
		} else if target.InShard {
			keys[n].Selection = target.Selection.InShard(nil)
		}
	}
	return keys
}
