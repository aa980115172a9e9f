package controllerruntime

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// isolatedClient keeps controller-runtime's client off the program's scheme. That client takes
// one scheme for good, so there is another whenever a kind is used that none of them knows. A
// kind stays with the first that knows it, which may be tracking its writes, until its scope changes.
type isolatedClient struct {
	kinds   *kinds
	config  *rest.Config
	options client.Options

	// clients are in the order in which they were made. The slice is replaced under adding.
	clients atomic.Pointer[[]innerClient]
	adding  sync.Mutex
}

func newIsolatedClient(restConfig *rest.Config, options client.Options, kinds *kinds) (client.Client, error) {
	c := &isolatedClient{kinds: kinds, config: restConfig, options: options}
	c.clients.Store(&[]innerClient{})
	if _, err := c.latest(); err != nil {
		return nil, err
	}
	return c, nil
}

// latest returns a client that knows all of the registry's kinds.
func (c *isolatedClient) latest() (client.Client, error) {
	c.adding.Lock()
	defer c.adding.Unlock()
	clients, options := *c.clients.Load(), c.options
	options.Scheme = c.kinds.current()
	if n := len(clients); n > 0 && clients[n-1].Scheme() == options.Scheme && !clients[n-1].mapper.anyOutdated.Load() {
		return clients[n-1], nil
	}
	mapper := &notingMapper{RESTMapper: options.Mapper}
	options.Mapper = mapper
	made, err := client.New(c.config, options)
	if err == nil {
		c.clients.Store(new(append(slices.Clip(clients), innerClient{made, mapper})))
	}
	return made, err
}

// with calls use with the client for some objects.
func (c *isolatedClient) with(ctx context.Context, use func(client.Client) error, objects ...runtime.Object) error {
	for _, candidate := range *c.clients.Load() {
		if slices.ContainsFunc(objects, func(obj runtime.Object) bool {
			return !knows(candidate.Scheme(), obj) || candidate.isOutdatedFor(c.kinds, obj)
		}) {
			continue
		}
		if err := use(candidate.Client); len(objects) == 0 || !c.findsOtherScope(ctx, candidate, objects[0], err) {
			return err
		}
	}
	for _, obj := range objects {
		if _, err := c.kinds.gvkOf(obj); runtime.IsNotRegisteredError(err) {
			return err
		}
	}
	if _, err := c.latest(); err != nil {
		return err
	}
	return c.with(ctx, use, objects...)
}

// typesOf returns an object of the type that an apply configuration is for, if there is one.
func (c *isolatedClient) typesOf(configuration runtime.ApplyConfiguration) []runtime.Object {
	named, ok := configuration.(interface {
		GetAPIVersion() *string
		GetKind() *string
	})
	if !ok {
		return nil
	}
	obj, err := c.kinds.newObject(schema.FromAPIVersionAndKind(config.Value(named.GetAPIVersion()), config.Value(named.GetKind())))
	if err != nil {
		return nil
	}
	return []runtime.Object{obj}
}

func (c *isolatedClient) Get(ctx context.Context, name client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Get(ctx, name, obj, options...) }, obj)
}

func (c *isolatedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.with(ctx, func(c client.Client) error { return c.List(ctx, list, options...) }, list)
}

func (c *isolatedClient) Apply(ctx context.Context, obj runtime.ApplyConfiguration, options ...client.ApplyOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Apply(ctx, obj, options...) }, c.typesOf(obj)...)
}

func (c *isolatedClient) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Create(ctx, obj, options...) }, obj)
}

func (c *isolatedClient) Delete(ctx context.Context, obj client.Object, options ...client.DeleteOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Delete(ctx, obj, options...) }, obj)
}

func (c *isolatedClient) Update(ctx context.Context, obj client.Object, options ...client.UpdateOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Update(ctx, obj, options...) }, obj)
}

func (c *isolatedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.with(ctx, func(c client.Client) error { return c.Patch(ctx, obj, patch, options...) }, obj)
}

func (c *isolatedClient) DeleteAllOf(ctx context.Context, obj client.Object, options ...client.DeleteAllOfOption) error {
	return c.with(ctx, func(c client.Client) error { return c.DeleteAllOf(ctx, obj, options...) }, obj)
}

func (c *isolatedClient) GroupVersionKindFor(obj runtime.Object) (schema.GroupVersionKind, error) {
	return c.kinds.gvkOf(obj)
}

func (c *isolatedClient) IsObjectNamespaced(obj runtime.Object) (namespaced bool, err error) {
	err = c.with(context.Background(), func(c client.Client) (err error) {
		namespaced, err = c.IsObjectNamespaced(obj)
		return err
	}, obj)
	return namespaced, err
}

// Scheme returns the program's, so that what it registers there is found.
func (c *isolatedClient) Scheme() *runtime.Scheme          { return c.kinds.program }
func (c *isolatedClient) RESTMapper() meta.RESTMapper      { return c.options.Mapper }
func (c *isolatedClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c *isolatedClient) SubResource(name string) client.SubResourceClient {
	return isolatedSubResource{c, name}
}

type isolatedSubResource struct {
	client *isolatedClient
	name   string
}

func (s isolatedSubResource) with(ctx context.Context, use func(client.SubResourceClient) error, objects ...runtime.Object) error {
	objects = slices.DeleteFunc(objects, func(obj runtime.Object) bool {
		if obj == nil {
			return true
		}
		_, err := s.client.kinds.gvkOf(obj)
		return err != nil // A body need not be registered. For an object, the client has the error.
	})
	return s.client.with(ctx, func(c client.Client) error { return use(c.SubResource(s.name)) }, objects...)
}

func (s isolatedSubResource) Get(ctx context.Context, obj, body client.Object, options ...client.SubResourceGetOption) error {
	return s.with(ctx, func(c client.SubResourceClient) error { return c.Get(ctx, obj, body, options...) }, obj, body)
}

func (s isolatedSubResource) Create(ctx context.Context, obj, body client.Object, options ...client.SubResourceCreateOption) error {
	return s.with(ctx, func(c client.SubResourceClient) error { return c.Create(ctx, obj, body, options...) }, obj, body)
}

func (s isolatedSubResource) Update(ctx context.Context, obj client.Object, options ...client.SubResourceUpdateOption) error {
	body := new(client.SubResourceUpdateOptions).ApplyOptions(options).SubResourceBody
	return s.with(ctx, func(c client.SubResourceClient) error { return c.Update(ctx, obj, options...) }, obj, body)
}

func (s isolatedSubResource) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	body := new(client.SubResourcePatchOptions).ApplyOptions(options).SubResourceBody
	return s.with(ctx, func(c client.SubResourceClient) error { return c.Patch(ctx, obj, patch, options...) }, obj, body)
}

func (s isolatedSubResource) Apply(ctx context.Context, obj runtime.ApplyConfiguration, options ...client.SubResourceApplyOption) error {
	return s.with(ctx, func(c client.SubResourceClient) error { return c.Apply(ctx, obj, options...) }, s.client.typesOf(obj)...)
}
