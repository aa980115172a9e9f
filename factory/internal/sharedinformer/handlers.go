package sharedinformer

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/delivery"
	"github.com/safeinformer/safeinformer/factory/internal/run"
)

// AddEventHandler implements cache.SharedInformer.
func (i *Informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.SharedInformer.
func (i *Informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.SharedInformer. A handler that is
// added to a stopped factory's informer is first called after the next Start.
func (i *Informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return i.addHandler(i.publisher.Add, handler, options)
}

type addFunc func(handler cache.ResourceEventHandler, site string, options cache.HandlerOptions) (*delivery.Registration, error)

func (i *Informer) addHandler(add addFunc, handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, errors.New("handler was not added: it is nil")
	}
	if wrap := i.config.WrapHandler; wrap != nil {
		var err error
		if handler, err = wrap(handler, options); err != nil {
			return nil, fmt.Errorf("handler was not added: %w", err)
		}
	}
	i.driver.snapshot() // This notices that the last run has ended, and closes the list of handlers.
	registration, err := add(handler, registrationSite(), options)
	if err != nil {
		return nil, err
	}
	return registration, nil
}

// RemoveEventHandler implements cache.SharedInformer.
func (i *Informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	return removeHandler(i.publisher.Remove, handle)
}

func removeHandler(remove func(*delivery.Registration), handle cache.ResourceEventHandlerRegistration) error {
	registration, ok := handle.(*delivery.Registration)
	if !ok {
		return fmt.Errorf("handler was not removed: a %T is not a registration of this kind of informer", handle)
	}
	remove(registration)
	return nil
}

// registrationSite returns where the program is adding a handler. Most handlers are
// anonymous functions inside one of client-go's types, so that is the only name that
// leads an operator to them.
func registrationSite() string {
	own := reflect.TypeFor[Informer]().PkgPath() + "."
	frame, found := run.FindCaller(func(function string) bool {
		return !strings.HasPrefix(function, own) && !strings.HasPrefix(function, run.ClientGoCache)
	})
	if !found {
		return "an unknown place"
	}
	return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(frame.File)), path.Base(frame.File), frame.Line)
}
