package controllerruntime

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get implements client.Reader.
func (c *informerCache) Get(ctx context.Context, name client.ObjectKey, out client.Object, options ...client.GetOption) error {
	of, err := c.kinds.keyOf(out)
	if err != nil {
		return err
	}
	a, err := c.readable(ctx, of, name.Namespace)
	if err != nil {
		return err
	}
	return a.get(name, out, options)
}

// List implements client.Reader.
func (c *informerCache) List(ctx context.Context, out client.ObjectList, options ...client.ListOption) error {
	of, err := c.kinds.keyOfItems(out)
	if err != nil {
		return err
	}
	var wanted client.ListOptions
	a, err := c.readable(ctx, of, wanted.ApplyOptions(options).Namespace)
	if err != nil {
		return err
	}
	return a.list(out, wanted)
}
