// Package foreign brings an informer that others have built, such as client-go's, under a factory.
//
// A plain client-go informer is taken over: it is dropped before it has run, and one of ours reads
// its ListerWatcher. Any other goes back to the program as it is and runs once, as on client-go.
// An empty informer of ours then stands for it in the factory's lifecycle, waits and status.
package foreign

import (
	"errors"
	"reflect"
	"runtime"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// Constructor is a program's function that builds an informer.
type Constructor struct {
	Call func() cache.SharedIndexInformer
	// Description names the informer unless it has a description of its own.
	Description string
	// OnFake says that the constructor is given a fake clientset.
	OnFake bool
}

// The reasons why an informer is not taken over.
var (
	errNotPlain = errors.New("its constructor returns a type of its own")
	errStarted  = errors.New("its constructor has started it")
	errKept     = errors.New("the program keeps a reference to it, or to its store, from inside the constructor")
	errUnknown  = errors.New("this release of safeinformer does not know the informer of this client-go")
)

// Build calls the constructor. It returns the informer for the program, and the one for the factory
// to run. They are nil if the constructor returns nil.
func (c Constructor) Build() (cache.SharedIndexInformer, *sharedinformer.Informer) {
	made := c.examine()
	if made.informer == nil && made.settings != nil {
		// A program that has kept the informer may use it later, and it must then be the one that runs.
		// Only the garbage collector can tell.
		runtime.GC()
		made.informer, made.whyForeign = made.references.stillInUse(made.settings), errKept
		if made.informer == nil {
			ours := made.settings.takeOver(c)
			return inTypedWrapper(made.wrapper, ours), ours
		}
	}
	if ours, ok := sharedinformer.Unwrap(made.informer); ok || made.informer == nil {
		return made.informer, ours
	}
	return made.informer, standIn(made.informer, c, made.whyForeign)
}

// BuildForSources calls the constructor, for a caller who wants only the sources of its informer.
func (c Constructor) BuildForSources() (*sharedinformer.Config, error) {
	informer := c.Call()
	if ours, ok := sharedinformer.Unwrap(informer); ok {
		return ours.Config(), nil
	}
	if informer == nil {
		return nil, errors.New("its constructor returns nil")
	}
	found, err := inspect(sharedinformer.InsideTypedWrapper(informer))
	if err != nil {
		return nil, err
	}
	return new(found.config(c)), nil
}

// examined is what a constructor has returned.
type examined struct {
	// informer is set, with whyForeign unless it is ours, if it cannot be taken over.
	informer   cache.SharedIndexInformer
	whyForeign error

	// These are set otherwise. They keep the informer alive only if the program's own callbacks do.
	settings   *settings
	references references
	// wrapper is the type of client-go's typed wrapper, if the informer came in one.
	wrapper reflect.Type
}

func (c Constructor) examine() examined {
	outer := c.Call()
	if _, ours := sharedinformer.Unwrap(outer); ours || outer == nil {
		return examined{informer: outer}
	}
	inner := sharedinformer.InsideTypedWrapper(outer)
	found, err := inspect(inner)
	if err != nil {
		return examined{informer: outer, whyForeign: err}
	}
	made := examined{settings: found, references: references{weaken(outer), weaken(inner), weaken(inner.GetIndexer())}}
	if outer != inner {
		made.wrapper = reflect.TypeOf(outer)
	}
	return made
}

// inTypedWrapper puts an informer in a new wrapper of client-go's, unless that type is nil.
func inTypedWrapper(wrapper reflect.Type, informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	if wrapper == nil {
		return informer
	}
	wrapped := reflect.New(wrapper.Elem())
	embeddedInformer(wrapped.Elem()).Set(reflect.ValueOf(informer))
	return wrapped.Interface().(cache.SharedIndexInformer)
}
