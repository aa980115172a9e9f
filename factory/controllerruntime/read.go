package controllerruntime

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get implements client.Reader.
func (c *informerCache) Get(ctx context.Context, name client.ObjectKey, out client.Object, options ...client.GetOption) error {
	of, err := c.kinds.keyOf(out)
	if err != nil {
		return err
	}
	for retried := false; ; retried = true {
		a, err := c.readable(ctx, of, name.Namespace)
		if err != nil {
			return err
		}
		namespaced := a.namespaced()
		if err = a.getLatest(ctx, name, out, options); err == nil || retried || !a.missSuggestsOtherScope(name, namespaced) {
			return err
		}
		if changed, failure := c.followScope(ctx, a.entry, namespaced); failure != nil {
			return failure
		} else if !changed {
			return err
		}
	}
}

func (a access) getLatest(ctx context.Context, name client.ObjectKey, out client.Object, options []client.GetOption) error {
	if !a.namespaced() {
		name.Namespace = metav1.NamespaceNone
	}
	if a.onDemand != nil {
		return a.getOnDemand(ctx, name, out, options)
	}
	return a.getCaughtUp(ctx, name, out, options)
}

// getCaughtUp is get, once the store has all that handlers have heard of the object.
func (a access) getCaughtUp(ctx context.Context, name client.ObjectKey, out client.Object, options []client.GetOption) error {
	if err := a.catchUpOn(ctx, name); err != nil {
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
	wanted.ApplyOptions(options)
	for retried := false; ; retried = true {
		a, err := c.readable(ctx, of, wanted.Namespace)
		if err != nil {
			return err
		}
		namespaced := a.namespaced()
		if err = a.listLatest(ctx, out, wanted); err != nil || retried || !a.listSuggestsOtherScope(out, namespaced) {
			return err
		}
		if changed, err := c.followScope(ctx, a.entry, namespaced); !changed {
			return err
		}
	}
}

// listLatest is list, once the store has all that handlers have heard of.
func (a access) listLatest(ctx context.Context, out client.ObjectList, wanted client.ListOptions) error {
	if err := a.catchUpIn(ctx, wanted.Namespace); err != nil {
		return err
	}
	if a.onDemand != nil {
		return a.listSelected(out, wanted)
	}
	return a.list(out, wanted)
}
