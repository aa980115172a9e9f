package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// trimmedKinds knows which kinds a cache has handed out with fields missing.
type trimmedKinds struct {
	// kept has the latest *wire.Fields of each such kind, by its GroupVersionKind. A reload that lifts
	// KeepFields leaves it there, since the program may still hold objects from before.
	kept sync.Map
	// unguarded says that the manager's client would let their updates by.
	unguarded atomic.Bool
}

func (t *trimmedKinds) note(gvk schema.GroupVersionKind, kept *wire.Fields) error {
	switch {
	case kept == nil:
		return nil
	case t.unguarded.Load():
		return errors.New("KeepFields cannot begin in a reload, since NewClient is set and that client would erase what it hides: pass it to NewManager")
	}
	t.kept.Store(gvk, kept)
	return nil
}

// guardedClient refuses the writes that would erase a field which KeepFields has hidden from the caller.
type guardedClient struct {
	client.Client
	kinds   *kinds
	trimmed *trimmedKinds
	// server reads with no cache.
	server client.Reader
}

// keptOf returns the fields that obj has if it came from the cache, or nil if it is known not to have.
func (c *guardedClient) keptOf(obj client.Object) (*wire.Fields, schema.GroupVersionKind) {
	gvk, err := c.kinds.gvkOf(obj)
	found, trimmed := c.trimmed.kept.Load(gvk)
	if err != nil || !trimmed || obj.GetUID() == "" { // A cached object has its UID.
		return nil, gvk
	}
	kept := found.(*wire.Fields)
	// Every object from the server has a creation time. If that is hidden, it tells the two apart.
	if created := obj.GetCreationTimestamp(); !keepsCreationTime(kept) && !created.IsZero() {
		return nil, gvk
	}
	return kept, gvk
}

func keepsCreationTime(kept *wire.Fields) bool {
	whole, _ := kept.Keeps("metadata", "creationTimestamp")
	return whole
}

func (c *guardedClient) checkUpdate(ctx context.Context, verb string, obj client.Object) error {
	kept, gvk := c.keptOf(obj)
	if kept == nil {
		return nil
	}
	what := "the fields"
	if keepsCreationTime(kept) {
		path, err := c.firstErased(ctx, kept, gvk, obj)
		if path == nil {
			return err
		}
		what = strings.Join(path, ".") + ", one of the fields"
	}
	return fmt.Errorf("the %s of %s %s was not sent, since it would erase %s that KeepFields hides: patch it with client.MergeFrom, or get it whole from the API reader first",
		verb, gvk.Kind, client.ObjectKeyFromObject(obj), what)
}

// firstErased compares an object that may or may not be whole with the server's.
func (c *guardedClient) firstErased(ctx context.Context, kept *wire.Fields, gvk schema.GroupVersionKind, obj client.Object) ([]string, error) {
	// It is read as the same type, so that a field which the type lacks is not held against the update.
	stored := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	if u, ok := stored.(*unstructured.Unstructured); ok {
		u.SetGroupVersionKind(gvk)
	}
	if err := c.server.Get(ctx, client.ObjectKeyFromObject(obj), stored); err != nil {
		return nil, err
	}
	if version := obj.GetResourceVersion(); version != "" && version != stored.GetResourceVersion() {
		return nil, nil // The server will answer with a conflict.
	}
	stored.SetManagedFields(nil) // An update that lacks them leaves them alone.
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(stored)
	if err != nil {
		return nil, err
	}
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	return erasedAt(nil, kept, before, after), nil
}

// erasedAt returns the path of a hidden value that before has and after lacks, or nil.
func erasedAt(path []string, kept *wire.Fields, before, after any) []string {
	whole, some := kept.Keeps(path...)
	if whole || isEmpty(before) {
		return nil
	}
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			if found := erasedAt(append(slices.Clip(path), name), kept, before[name], fields[name]); found != nil {
				return found
			}
		}
	case []any:
		elements, _ := after.([]any)
		if !some && len(elements) < len(before) {
			return path
		}
		for n := range min(len(before), len(elements)) {
			if found := erasedAt(path, kept, before[n], elements[n]); found != nil {
				return found
			}
		}
	default:
		if isEmpty(after) {
			return path
		}
	}
	return nil
}

func isEmpty(value any) bool { return value == nil || reflect.ValueOf(value).IsZero() }

func (c *guardedClient) Update(ctx context.Context, obj client.Object, options ...client.UpdateOption) error {
	if err := c.checkUpdate(ctx, "update", obj); err != nil {
		return err
	}
	return c.Client.Update(ctx, obj, options...)
}

func (c *guardedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	if err := c.checkPatch(ctx, obj, patch); err != nil {
		return err
	}
	return c.Client.Patch(ctx, obj, patch, options...)
}

func (c *guardedClient) Status() client.SubResourceWriter { return guardedWriter{c.Client.Status(), c} }

func (c *guardedClient) SubResource(name string) client.SubResourceClient {
	inner := c.Client.SubResource(name)
	return struct {
		client.SubResourceReader
		client.SubResourceWriter
	}{inner, guardedWriter{inner, c}}
}

// guardedWriter lets by a write whose body is another object, such as a Scale.
type guardedWriter struct {
	client.SubResourceWriter
	client *guardedClient
}

func (w guardedWriter) Update(ctx context.Context, obj client.Object, options ...client.SubResourceUpdateOption) error {
	if new(client.SubResourceUpdateOptions).ApplyOptions(options).SubResourceBody == nil {
		if err := w.client.checkUpdate(ctx, "update", obj); err != nil {
			return err
		}
	}
	return w.SubResourceWriter.Update(ctx, obj, options...)
}

func (w guardedWriter) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	if new(client.SubResourcePatchOptions).ApplyOptions(options).SubResourceBody == nil {
		if err := w.client.checkPatch(ctx, obj, patch); err != nil {
			return err
		}
	}
	return w.SubResourceWriter.Patch(ctx, obj, patch, options...)
}
