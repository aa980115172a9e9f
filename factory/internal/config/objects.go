package config

import (
	"cmp"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/wire"
	"github.com/safeinformer/safeinformer/scheme"
)

// ObjectOptions are the settings that shape stored objects. When one changes, every
// object is read again. [Config.For] gives equal pointers for equal values, but for the transform.
type ObjectOptions struct {
	Transform         *cache.TransformFunc
	Registry          *scheme.Registry
	DropManagedFields *bool
	ShareEqualParts   *bool
	Keep              *KeptFields
	Relists           int
}

// KeptFields is what KeepFields sets.
type KeptFields struct {
	paths []string
	// Fields is nil for all.
	Fields *wire.Fields
}

var on = new(true)

func (o ObjectOptions) over(all ObjectOptions) ObjectOptions {
	merged := ObjectOptions{Transform: cmp.Or(o.Transform, all.Transform), Registry: cmp.Or(o.Registry, all.Registry), Relists: o.Relists + all.Relists}
	if Value(cmp.Or(o.DropManagedFields, all.DropManagedFields)) {
		merged.DropManagedFields = on
	}
	if Value(cmp.Or(o.ShareEqualParts, all.ShareEqualParts)) {
		merged.ShareEqualParts = on
	}
	if keep := cmp.Or(o.Keep, all.Keep); len(Value(keep).paths) > 0 {
		merged.Keep = keep
	}
	return merged
}

// SetKeepFields backs KeepFields. The paths are sorted.
func (c *Config) SetKeepFields(paths []string) {
	fields, err := wire.ParseFields(paths)
	if err != nil {
		c.Refuse("KeepFields", err)
	}
	inForce := cmp.Or(c.Keep, c.forAll.Keep)
	if c.Keep = inForce; inForce == nil || !slices.Equal(paths, inForce.paths) {
		c.Keep = &KeptFields{paths, fields}
	}
}
