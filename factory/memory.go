package factory

import (
	"slices"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// ShareEqualParts sets whether an informer's objects share the maps, slices and pointed-to structs
// that are equal in them, as most of those in the Pods of one Deployment are. Such Pods then
// take about half the memory, and less CPU.
//
// A cached object must never be edited. With this option, an edit also changes every object that
// shares the part. Run tests with KUBE_CACHE_MUTATION_DETECTOR=true to find one.
//
// A transform still gets an object of its own, which costs a copy. Objects that we do not decode,
// as from a fake or a caller's ListerWatcher, share nothing.
func ShareEqualParts(share bool) Option {
	return func(c *config.Config) { c.SetShareEqualParts(share) }
}

// KeepFields leaves all but some fields out of an informer's objects, before any filter or
// transform. A path joins JSON names with dots, as "spec.nodeName" does, and goes through a list
// to each element, as "spec.containers.image" does. A typed map, such as "metadata.labels", is
// kept whole or not at all. The name, namespace, UID, resource version, generation, finalizers,
// owner references and deletion time are always kept. No paths means all fields.
//
// Never update an object from such a cache: that would erase the other fields. Patch it. The client of
// a manager from package controllerruntime refuses such an update.
//
// A path that an informer's type lacks is refused by name, so put this inside [For] unless all
// kinds have the paths. Of an unstructured object only paths in the metadata can be checked.
func KeepFields(paths ...string) Option {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	return func(c *config.Config) { c.SetKeepFields(paths) }
}
