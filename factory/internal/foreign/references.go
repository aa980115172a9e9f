package foreign

import (
	"reflect"
	"unsafe"
	"weak"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/peek"
)

// reference is a weak pointer to what an interface of type I points to.
type reference[I any] struct {
	pointee reflect.Type
	pointer weak.Pointer[byte]
}

// weaken takes an interface that holds a pointer.
func weaken[I any](strong I) reference[I] {
	v := reflect.ValueOf(strong)
	return reference[I]{v.Type().Elem(), weak.Make((*byte)(v.UnsafePointer()))}
}

// value returns what was weakened, unless that has been collected.
func (r reference[I]) value() (strong I, alive bool) {
	pointer := r.pointer.Value()
	if pointer == nil {
		return strong, false
	}
	return reflect.TypeAssert[I](reflect.NewAt(r.pointee, unsafe.Pointer(pointer)))
}

// references are the parts of a client-go informer that a program can keep. A handler's
// registration, and each checker, refer to the informer.
type references struct {
	// outer is informer, or client-go's typed wrapper around it.
	outer, informer reference[cache.SharedIndexInformer]
	store           reference[cache.Indexer]
}

// stillInUse is for after a garbage collection. If the program has kept any part of the
// informer, it returns an informer that has that part. Otherwise it returns nil.
func (r references) stillInUse(s *settings) cache.SharedIndexInformer {
	if informer, kept := r.outer.value(); kept {
		return informer
	}
	if informer, kept := r.informer.value(); kept {
		return informer
	}
	store, kept := r.store.value()
	if !kept {
		return nil
	}
	informer := cache.NewSharedIndexInformerWithOptions(s.source, s.example, s.options)
	*peek.Field[cache.Indexer](reflect.ValueOf(informer).Elem(), "indexer") = store
	s.configure(informer)
	return informer
}
