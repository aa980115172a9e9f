package config

import (
	"cmp"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
	"github.com/safeinformer/safeinformer/scheme"
)

// ObjectOptions are the settings that shape stored objects. When one changes, every
// object is read again.
type ObjectOptions struct {
	Transform         *cache.TransformFunc
	Registry          **scheme.Registry
	DropManagedFields *bool
	// These two keep their pointers when they are set to what they were.
	ShareEqualParts *bool
	Keep            *KeptFields
	Relists         int
}

// KeptFields is what KeepFields sets.
type KeptFields struct {
	paths []string
	// Fields is nil for all.
	Fields *wire.Fields
}

func (o ObjectOptions) over(all ObjectOptions) ObjectOptions {
	return ObjectOptions{
		Transform:         cmp.Or(o.Transform, all.Transform),
		Registry:          cmp.Or(o.Registry, all.Registry),
		DropManagedFields: cmp.Or(o.DropManagedFields, all.DropManagedFields),
		ShareEqualParts:   cmp.Or(o.ShareEqualParts, all.ShareEqualParts),
		Keep:              cmp.Or(o.Keep, all.Keep),
		Relists:           o.Relists + all.Relists,
	}
}

// SetShareEqualParts backs ShareEqualParts.
func (c *Config) SetShareEqualParts(share bool) {
	if share != Value(c.ShareEqualParts) || (c.kind != nil && c.ShareEqualParts == nil) {
		c.ShareEqualParts = &share
	}
}

// SetKeepFields backs KeepFields. The paths are sorted.
func (c *Config) SetKeepFields(paths []string) {
	fields, err := wire.ParseFields(paths)
	if err != nil {
		c.Refuse("KeepFields", err)
	}
	if !slices.Equal(paths, Value(c.Keep).paths) || (c.kind != nil && c.Keep == nil) {
		c.Keep = &KeptFields{paths, fields}
	}
}
