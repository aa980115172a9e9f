package peek

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Before v0.31, client-gen wrote out each client in full, and did not embed gentype's.

// isOld reports whether the struct v is such a client. It must have exactly their fields, be
// in a package where client-gen puts them, and have a List and a Watch from one file that is
// not for hand-written methods.
func isOld(v reflect.Value) bool {
	t := v.Type()
	_, hasClient := field[rest.Interface](v, "client")
	fields := 1
	if _, namespaced := field[string](v, "ns"); namespaced {
		fields++
	}
	methods := readMethods(t)
	if !hasClient || t.NumField() != fields || len(methods) != 2 || !strings.Contains(t.PkgPath(), "/typed/") {
		return false
	}
	file := fileOf(methods[0])
	return file == fileOf(methods[1]) && !strings.HasSuffix(file, "_expansion.go")
}

// isOldFake reports whether the struct v is the fake of such a client.
func isOldFake(v reflect.Value) bool {
	group := indirect(fieldByName(v, "Fake"))
	recorder := indirect(fieldByName(group, "Fake"))
	return recorder.IsValid() && recorder.Type().PkgPath() == clientGo+"testing"
}

// old reads a client that [isOld].
func old(v reflect.Value) Client {
	client, _ := field[rest.Interface](v, "client")
	restClient, _ := client.(*rest.RESTClient)
	if restClient == nil {
		return Client{Opaque: otherREST}
	}
	resource, ok := resourceOf(v.Type(), restClient)
	if !ok {
		return Client{Opaque: unknown}
	}
	namespace, _ := field[string](v, "ns")
	return FromREST(restClient, resource, namespace, false)
}

// resourceOf finds the resource of a type of old client, which stands only in its code. It has
// a client of that type begin a watch on a request that has a resource already. The request
// then fails, naming the second one, before it reads the global scheme or is sent.
func resourceOf(t reflect.Type, client *rest.RESTClient) (resource string, ok bool) {
	trial := reflect.New(t)
	*(*rest.Interface)(trial.Elem().FieldByName("client").Addr().UnsafePointer()) = withResource{client}
	watcher, ok := reflect.TypeAssert[interface {
		Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	}](trial)
	if !ok {
		return "", false
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := watcher.Watch(ctx, metav1.ListOptions{})
	if err == nil {
		return "", false
	}
	_, err = fmt.Sscanf(err.Error(), `resource already set to "taken", cannot change to %q`, &resource)
	return resource, err == nil
}

type withResource struct{ *rest.RESTClient }

func (c withResource) Get() *rest.Request { return c.RESTClient.Get().Resource("taken") }
