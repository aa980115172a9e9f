// Package peek reads what client-go's clients know and do not export.
//
// It changes no client, and checks the name and type of every field. When something is
// not where the supported minors keep it, the answer is that the client is opaque, and the
// caller goes through the client's own methods.
package peek

import (
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const clientGo = "k8s.io/client-go/"

// Client describes a typed client.
type Client struct {
	// Fake says that the client is client-gen's fake, or embeds it.
	Fake bool
	// Opaque says why REST is not set for a client that is not a fake.
	Opaque string

	// REST is set only if List and Watch are client-gen's own, so that a request
	// made from the fields below is the request that they would make.
	REST                *rest.RESTClient
	Resource, Namespace string
	Accept              string
	// Untyped says that it is the dynamic or the metadata client. Only those have
	// a GroupVersion that is not REST's.
	Untyped      bool
	GroupVersion schema.GroupVersion
	// Warnings is nil if the client uses the process's default handler.
	Warnings rest.WarningHandlerWithContext
}

// The values of [Client.Opaque].
const (
	overrides = "its client overrides List or Watch"
	otherREST = "its client is built on a rest.Interface that is not client-go's"
	unknown   = "its client is not one that client-gen writes"
)

// TypedClient follows the embedded fields that give client its List and Watch,
// down to the client from client-gen or client-go that implements them.
func TypedClient(client any) Client {
	overridden := false
	v := reflect.ValueOf(client)
	// The bound ends a cycle of embedded pointers.
	for range 32 {
		if v = indirect(v); v.Kind() != reflect.Struct {
			break
		}
		switch t := v.Type(); t.PkgPath() {
		case clientGo + "dynamic/fake", clientGo + "metadata/fake":
			return Client{Fake: true}
		case clientGo + "dynamic", clientGo + "metadata":
			if overridden {
				return Client{Opaque: overrides}
			}
			return untyped(v)
		case clientGo + "gentype":
			if strings.HasPrefix(t.Name(), "Fake") {
				return Client{Fake: true}
			}
			if overridden {
				return Client{Opaque: overrides}
			}
			return generic(indirect(v.FieldByName("Client")))
		}
		switch {
		case isOldFake(v):
			return Client{Fake: true}
		case isOld(v) && overridden:
			return Client{Opaque: overrides}
		case isOld(v):
			return old(v)
		}
		overridden = overridden || mayOverride(v.Type())
		v = embeddedReader(v)
	}
	return Client{Opaque: unknown}
}

// generic reads a gentype.Client.
func generic(v reflect.Value) Client {
	client, _ := field[rest.Interface](v, "client")
	restClient, _ := client.(*rest.RESTClient)
	resource, hasResource := field[string](v, "resource")
	namespace, hasNamespace := field[string](v, "namespace")
	protobuf, hasProtobuf := field[bool](v, "prefersProtobuf")
	switch {
	case !hasResource || !hasNamespace || !hasProtobuf:
		return Client{Opaque: unknown}
	case restClient == nil:
		return Client{Opaque: otherREST}
	}
	return FromREST(restClient, resource, namespace, protobuf)
}

// FromREST describes the typed client that client-gen would build on a REST client.
func FromREST(client *rest.RESTClient, resource, namespace string, prefersProtobuf bool) Client {
	request := reflect.ValueOf(client.Get().UseProtobufAsDefaultIfPreferred(prefersProtobuf)).Elem()
	headers, _ := field[http.Header](request, "headers")
	warnings, _ := field[rest.WarningHandlerWithContext](request, "warningHandler")
	return Client{REST: client, Resource: resource, Namespace: namespace, Accept: headers.Get("Accept"), Warnings: warnings}
}

// untyped reads the dynamic or the metadata client of one resource.
func untyped(v reflect.Value) Client {
	parent := indirect(v.FieldByName("client"))
	restClient, _ := field[*rest.RESTClient](parent, "client")
	if client, ok := field[rest.Interface](parent, "client"); ok {
		restClient, _ = client.(*rest.RESTClient)
	}
	resource, hasResource := field[schema.GroupVersionResource](v, "resource")
	namespace, hasNamespace := field[string](v, "namespace")
	if restClient == nil || !hasResource || !hasNamespace {
		return Client{Opaque: otherREST}
	}
	warnings, _ := field[rest.WarningHandlerWithContext](reflect.ValueOf(restClient.Get()).Elem(), "warningHandler")
	return Client{
		REST: restClient, Resource: resource.Resource, Namespace: namespace, Warnings: warnings,
		Untyped: true, GroupVersion: resource.GroupVersion(),
	}
}

func field[T any](owner reflect.Value, name string) (value T, ok bool) {
	if found := Field[T](owner, name); found != nil {
		return *found, true
	}
	return value, false
}

// Field returns the address of a struct's field, exported or not. It is nil unless there is one of that name and type.
func Field[T any](owner reflect.Value, name string) *T {
	f := fieldByName(owner, name)
	if !f.CanAddr() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}

// fieldByName returns the zero Value where FieldByName would panic: if owner is not a struct,
// or the field is behind an embedded pointer that is nil.
func fieldByName(owner reflect.Value, name string) (found reflect.Value) {
	if owner.Kind() != reflect.Struct {
		return found
	}
	if f, ok := owner.Type().FieldByName(name); ok {
		found, _ = owner.FieldByIndexErr(f.Index)
	}
	return found
}

func indirect(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// embeddedReader returns the one embedded field of v that has a List or a Watch.
func embeddedReader(v reflect.Value) reflect.Value {
	var found reflect.Value
	for i := range v.NumField() {
		if f := v.Type().Field(i); f.Anonymous && len(readMethods(f.Type)) > 0 {
			if found.IsValid() {
				return reflect.Value{}
			}
			found = v.Field(i)
		}
	}
	return found
}

// mayOverride reports whether the struct type t may declare List or Watch
// itself. The compiler writes promoted methods, so they have no source file. It
// also writes the methods of a generic type's instances, so those prove nothing.
func mayOverride(t reflect.Type) bool {
	if strings.Contains(t.Name(), "[") {
		return true
	}
	for _, method := range readMethods(t) {
		if fileOf(method) != "<autogenerated>" {
			return true
		}
	}
	return false
}

func fileOf(method reflect.Method) string {
	pc := method.Func.Pointer()
	file, _ := runtime.FuncForPC(pc).FileLine(pc)
	return file
}

// readMethods returns the List and Watch methods of t and *t. The names are
// constants at the call, or the linker would keep every method in the program.
func readMethods(t reflect.Type) []reflect.Method {
	var methods []reflect.Method
	for _, receiver := range []reflect.Type{t, reflect.PointerTo(t)} {
		if m, ok := receiver.MethodByName("List"); ok {
			methods = append(methods, m)
		}
		if m, ok := receiver.MethodByName("Watch"); ok {
			methods = append(methods, m)
		}
	}
	return methods
}
