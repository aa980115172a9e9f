package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/watchlist"
)

// NoNamespace stands for the namespaces of an informer that has none. No object can be in it.
const NoNamespace = "/"

// OrNoNamespace returns namespaces or, if there are none, [NoNamespace].
func OrNoNamespace(namespaces []string) []string {
	if len(namespaces) == 0 {
		return []string{NoNamespace}
	}
	return namespaces
}

// SetNamespace backs WithNamespace.
func (c *Config) SetNamespace(namespace string) {
	// Tests on fakes use names that no server would take.
	if namespace != metav1.NamespaceAll && !IsFake(Value(cmp.Or(c.Client, c.forAll.Client))) {
		c.checkNamespace("WithNamespace", namespace)
	}
	c.setNamespaces("WithNamespace", []string{namespace}, false)
}

// IsFake reports whether a clientset reaches no server.
func IsFake(client any) bool {
	return client == nil || watchlist.DoesClientNotSupportWatchListSemantics(client)
}

// SetNamespaces backs WithNamespaces.
func (c *Config) SetNamespaces(namespaces []string) {
	if len(namespaces) == 0 || slices.Contains(namespaces, metav1.NamespaceAll) {
		c.Refuse("WithNamespaces", errors.New(`the list is empty or has an empty name: for all namespaces, use WithNamespace("")`))
		return
	}
	c.setNamespaces("WithNamespaces", c.checkedNamespaces("WithNamespaces", namespaces), false)
}

// SetOptionalNamespaces backs WithOptionalNamespaces.
func (c *Config) SetOptionalNamespaces(namespaces []string) {
	c.setNamespaces("WithOptionalNamespaces", c.checkedNamespaces("WithOptionalNamespaces", namespaces), true)
}

// SetFollowedNamespaces is how FollowNamespaces sets them, which nothing else may while it runs.
func (c *Config) SetFollowedNamespaces(namespaces []string) {
	c.followed = false
	c.SetOptionalNamespaces(namespaces)
}

// SetDefaultNamespaces takes those of controller-runtime's cache. None means all or, while
// FollowNamespaces runs, those that it has set.
func (c *Config) SetDefaultNamespaces(option string, sorted []string) {
	switch {
	case c.followed && len(sorted) > 0:
		c.Refuse(option, errFollowed)
	case len(sorted) > 0:
		c.Namespaces, c.OptionalNamespaces = &sorted, new(false)
	case !c.followed:
		c.Namespaces, c.OptionalNamespaces = &[]string{metav1.NamespaceAll}, new(false)
	}
}

var errFollowed = errors.New("FollowNamespaces is setting the namespaces: end it first, or leave the namespaces out of the reload")

func (c *Config) checkedNamespaces(option string, namespaces []string) (sorted []string) {
	for _, namespace := range namespaces {
		c.checkNamespace(option, namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

func (c *Config) setNamespaces(option string, namespaces []string, optional bool) {
	if c.followed && c.kind == nil && (!optional || !slices.Equal(*c.Namespaces, namespaces)) {
		c.Refuse(option, errFollowed)
	}
	kind := Value(c.kind)
	if earlier := c.namespaces[kind]; earlier != "" && earlier != option && !slices.Equal(*c.Namespaces, namespaces) {
		c.Refuse(option, fmt.Errorf("%q contradicts %s%q", namespaces, earlier, *c.Namespaces))
	}
	if c.Namespaces == nil || !slices.Equal(*c.Namespaces, namespaces) {
		c.Namespaces = &namespaces
	}
	c.namespaces[kind], c.OptionalNamespaces = option, &optional
}
