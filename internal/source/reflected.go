package source

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// ReflectedClient is a client-gen client whose type is known only at run time.
// [FromTypedClient] treats it as it would the client itself.
type ReflectedClient struct{ client reflect.Value }

// Reflect takes a client whose List and Watch are as in [TypedClient].
func Reflect(client reflect.Value) ReflectedClient { return ReflectedClient{client} }

// list names the method by a constant, or the linker would keep every method in the program.
func (c ReflectedClient) list() reflect.Value { return c.client.MethodByName("List") }

// ListType returns the pointer type of the client's lists.
func (c ReflectedClient) ListType() reflect.Type { return c.list().Type().Out(0) }

// List implements [TypedClient].
func (c ReflectedClient) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	results := c.list().Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(options)})
	err, _ := reflect.TypeAssert[error](results[1])
	return results[0].Interface().(runtime.Object), err
}

// Watch implements [TypedClient].
func (c ReflectedClient) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.client.Interface().(interface {
		Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	}).Watch(ctx, options)
}
