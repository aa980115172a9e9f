// Package garden has the typed client of package oldclientset.
package garden

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	current "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
)

// NewCacti returns the client of one namespace.
func NewCacti(client rest.Interface, namespace string) current.CactusInterface {
	return &cacti{client, namespace}
}

// cacti has the fields that the old client-gen gave each client.
type cacti struct {
	client rest.Interface
	ns     string
}

func (c *cacti) on(request *rest.Request, options runtime.Object) *rest.Request {
	return request.Namespace(c.ns).Resource("cacti").VersionedParams(options, scheme.ParameterCodec)
}

func one(ctx context.Context, request *rest.Request) (*gardenv1.Cactus, error) {
	cactus := &gardenv1.Cactus{}
	return cactus, request.Do(ctx).Into(cactus)
}

func (c *cacti) List(ctx context.Context, options metav1.ListOptions) (*gardenv1.CactusList, error) {
	list := &gardenv1.CactusList{}
	return list, c.on(c.client.Get(), &options).Do(ctx).Into(list)
}

func (c *cacti) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return c.on(c.client.Get(), &options).Watch(ctx)
}

func (c *cacti) Get(ctx context.Context, name string, options metav1.GetOptions) (*gardenv1.Cactus, error) {
	return one(ctx, c.on(c.client.Get(), &options).Name(name))
}

func (c *cacti) Create(ctx context.Context, cactus *gardenv1.Cactus, options metav1.CreateOptions) (*gardenv1.Cactus, error) {
	return one(ctx, c.on(c.client.Post(), &options).Body(cactus))
}

func (c *cacti) Update(ctx context.Context, cactus *gardenv1.Cactus, options metav1.UpdateOptions) (*gardenv1.Cactus, error) {
	return one(ctx, c.on(c.client.Put(), &options).Name(cactus.Name).Body(cactus))
}

func (c *cacti) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	return c.client.Delete().Namespace(c.ns).Resource("cacti").Name(name).Body(&options).Do(ctx).Error()
}

// No test needs the remaining verbs.

func (*cacti) UpdateStatus(context.Context, *gardenv1.Cactus, metav1.UpdateOptions) (*gardenv1.Cactus, error) {
	return nil, errors.ErrUnsupported
}

func (*cacti) DeleteCollection(context.Context, metav1.DeleteOptions, metav1.ListOptions) error {
	return errors.ErrUnsupported
}

func (*cacti) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*gardenv1.Cactus, error) {
	return nil, errors.ErrUnsupported
}
