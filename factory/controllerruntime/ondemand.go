package controllerruntime

import (
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/scheme"
)

// onDemand is the part of an entry whose objects are read by name.
type onDemand struct{}

// sourcesOf returns where an entry's objects come from.
func (c *informerCache) sourcesOf(e *entry, registry *scheme.Registry) sharedinformer.SourceFactory {
	return e.sources(c.connection, registry)
}
