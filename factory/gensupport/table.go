package gensupport

import (
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/peek"
)

// Row is a [Kind] of the clientset C, whatever its list type.
type Row[C any] struct {
	example  runtime.Object
	resource schema.GroupVersionResource
	build    func(clientset C, namespace string, options InformerOptions) cache.SharedIndexInformer
}

// NewRow returns the kind's row.
func NewRow[C any, L runtime.Object](kind Kind[C, L]) Row[C] {
	return Row[C]{kind.Example, kind.Resource, func(clientset C, namespace string, options InformerOptions) cache.SharedIndexInformer {
		if !kind.Namespaced {
			namespace = metav1.NamespaceAll
		}
		return NewInformer(kind, clientset, namespace, options)
	}}
}

// Table has every kind of an informer tree that informer-gen wrote. It lets a
// factory hand out that tree's types with our informers behind them.
type Table[C any] struct {
	byType     map[reflect.Type]Row[C]
	byResource map[schema.GroupVersionResource]Row[C]
}

// NewTable returns a table of the rows.
func NewTable[C any](rows ...Row[C]) *Table[C] {
	t := &Table[C]{map[reflect.Type]Row[C]{}, map[schema.GroupVersionResource]Row[C]{}}
	for _, row := range rows {
		t.byType[reflect.TypeOf(row.example)], t.byResource[row.resource] = row, row
	}
	return t
}

// ScopeWithTable is [Scope] for a group of the table's tree. The group asks for
// each informer with a stock constructor, and gets one that the table builds.
func ScopeWithTable[C any, N Constructor[C]](f *Factory[C, N], table *Table[C]) (Requester[N], string, func(*metav1.ListOptions)) {
	requester, namespace, tweak := Scope(f)
	return &substitute[C, N]{requester, table, namespace, tweak}, namespace, tweak
}

type substitute[C any, N Constructor[C]] struct {
	Requester[N]
	table     *Table[C]
	namespace string
	tweak     func(*metav1.ListOptions)
}

func (s *substitute[C, N]) InformerFor(obj runtime.Object, stock N) cache.SharedIndexInformer {
	return s.Requester.InformerFor(obj, func(clientset C, resync time.Duration) cache.SharedIndexInformer {
		options := InformerOptions{
			ResyncPeriod:     resync,
			Indexers:         cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
			InformerName:     s.InformerName(),
			TweakListOptions: s.tweak,
		}
		if row, known := s.table.byType[reflect.TypeOf(obj)]; known {
			return row.build(clientset, s.namespace, options)
		}
		// The tree's module was upgraded since.
		newer, found := findNewer(func(k newerKind) bool { return reflect.TypeOf(k.example) == reflect.TypeOf(obj) })
		if found && (stock == nil || newer.servedBy(clientset)) {
			return newer.newInformer(clientset, s.namespace, options)
		}
		// An accessor cannot fail, and the stock informer still serves.
		klog.Background().Error(nil, "This kind is newer than the generated factory, so it gets client-go's informer: run safe-informer-gen again, or upgrade safeinformer", "type", fmt.Sprintf("%T", obj))
		return stock(clientset, resync)
	})
}

// GenericInformer is an informer tree's type of that name.
type GenericInformer interface {
	Informer() cache.SharedIndexInformer
	Lister() cache.GenericLister
}

// ForResource requests the informer for one of the table's resources.
func ForResource[C any, N Constructor[C]](f *Factory[C, N], table *Table[C], resource schema.GroupVersionResource) (GenericInformer, error) {
	row, known := table.byResource[resource]
	if !known && peek.GroupClient(*f.set.Config().Client, resource.GroupVersion()) != nil {
		var newer newerKind
		newer, known = findNewer(func(k newerKind) bool { return k.resource == resource })
		row.example = newer.example
	}
	if !known {
		return nil, fmt.Errorf("no informer found for %v", resource)
	}
	requester, _, _ := ScopeWithTable(f, table)
	return &genericInformer{requester.InformerFor(row.example, nil), resource.GroupResource()}, nil
}

type genericInformer struct {
	informer cache.SharedIndexInformer
	resource schema.GroupResource
}

func (g *genericInformer) Informer() cache.SharedIndexInformer { return g.informer }

func (g *genericInformer) Lister() cache.GenericLister {
	return cache.NewGenericLister(g.informer.GetIndexer(), g.resource)
}
