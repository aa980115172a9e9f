package kube

import (
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/factory/gensupport"
	"github.com/safeinformer/safeinformer/internal/source"
)

// kinds has a row for each kind of the client-go that the program is built with.
var kinds = sync.OnceValue(func() *gensupport.Table[kubernetes.Interface] {
	var rows []gensupport.Row[kubernetes.Interface]
	sample := kubernetes.New(nil) // It shows the methods and their types, and makes no request.
	for apiVersion, groupMethod := range groupMethods {
		getGroup := groupMethod(valueOf(sample))
		if !getGroup.IsValid() {
			continue
		}
		group, version := getGroup.Call(nil)[0], schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion()
		for resource, kindMethod := range kindMethods {
			if getKind := kindMethod(group); getKind.IsValid() && canList(getKind.Type().Out(0)) {
				path := clientPath{groupMethod, kindMethod, getKind.Type().NumIn() == 1}
				rows = append(rows, path.row(sample, version.WithResource(resource)))
			}
		}
	}
	return gensupport.NewTable(rows...)
})

// canList tells a kind's client from one of the same name, in another group, that only writes.
func canList(client reflect.Type) bool {
	_, ok := client.MethodByName("List")
	return ok
}

// valueOf returns a Value of the interface type, so that its methods are the interface's.
func valueOf(clientset kubernetes.Interface) reflect.Value { return reflect.ValueOf(&clientset).Elem() }

// clientPath is the two calls that lead from any clientset, a fake or a wrapper too, to a kind's client.
type clientPath struct {
	group, kind method
	namespaced  bool
}

func (p clientPath) follow(clientset kubernetes.Interface, namespace string) source.ReflectedClient {
	var arguments []reflect.Value
	if p.namespaced {
		arguments = append(arguments, reflect.ValueOf(namespace))
	}
	group := p.group(valueOf(clientset)).Call(nil)[0]
	return source.Reflect(p.kind(group).Call(arguments)[0])
}

// row describes the kind, whose Go types it reads from its client in sample.
func (p clientPath) row(sample kubernetes.Interface, resource schema.GroupVersionResource) gensupport.Row[kubernetes.Interface] {
	list := p.follow(sample, metav1.NamespaceAll).ListType().Elem()
	items, _ := list.FieldByName("Items")
	example := newObject(items.Type.Elem())
	return gensupport.NewRow(gensupport.Kind[kubernetes.Interface, runtime.Object]{
		Example:    example,
		Resource:   resource,
		Namespaced: p.namespaced,
		AddToScheme: func(s *runtime.Scheme) error {
			s.AddKnownTypes(resource.GroupVersion(), example, newObject(list))
			metav1.AddToGroupVersion(s, resource.GroupVersion())
			return nil
		},
		Client: func(clientset kubernetes.Interface, namespace string) gensupport.Client[runtime.Object] {
			return p.follow(clientset, namespace)
		},
	})
}

func newObject(t reflect.Type) runtime.Object { return reflect.New(t).Interface().(runtime.Object) }
