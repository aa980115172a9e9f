package controllerruntime

import (
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

var errOwnWrites = errors.New("EnableReadYourWritesConsistency cannot be used over several namespaces, since controller-runtime keeps " +
	"one resource version for a kind and each namespace has its own watch: cache one namespace or all, or use informer.WaitForWrite")

var errOwnWritesOnDemand = errors.New("EnableReadYourWritesConsistency cannot be used with OnDemand, since controller-runtime keeps " +
	"one resource version for a kind and each name has its own watch: use informer.WaitForWrite")

// ownWrites keeps controller-runtime's read-your-writes client off informers that have several watches.
type ownWrites struct {
	// everyKind says that the manager's client is such a one.
	everyKind atomic.Bool
	// tracked has the keys of the informers that such a client has a handler on.
	tracked sync.Map
}

// readsOwnWrites reports whether EnableReadYourWritesConsistency is set. The field came with controller-runtime v0.25.
func readsOwnWrites(options *client.CacheOptions) bool {
	field := reflect.ValueOf(options).Elem().FieldByName("EnableReadYourWritesConsistency")
	if !field.IsValid() {
		return false
	}
	enabled, _ := reflect.TypeAssert[*bool](field)
	return config.Value(enabled)
}

// tracksOwnWrites reports whether a handler is that client's. Its package is a private detail of
// controller-runtime's, which a test pins.
func tracksOwnWrites(handler toolscache.ResourceEventHandler) bool {
	t := reflect.TypeOf(handler)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "sigs.k8s.io/controller-runtime/pkg/client/internal/consistencyhandler"
}

func (o *ownWrites) track(e *entry) error {
	if e.onDemand != nil {
		return errOwnWritesOnDemand
	}
	if len(e.informer.Status(0).Streams) > 1 {
		return errOwnWrites
	}
	o.tracked.Store(e.key, true)
	return nil
}

// trackAll is for a manager whose client reads its own writes of every kind.
func (o *ownWrites) trackAll(c *config.Config) error {
	if len(layoutOf(c).onDemand) > 0 {
		return errOwnWritesOnDemand
	}
	several := len(*c.Namespaces) > 1 || config.Value(c.OptionalNamespaces)
	for _, settings := range layoutOf(c).byKind {
		several = several || len(settings.Namespaces) > 1
	}
	if several {
		return errOwnWrites
	}
	o.everyKind.Store(true)
	return nil
}

// check refuses to spread an informer that is tracked over several namespaces.
func (o *ownWrites) check(of key, namespaces int) error {
	if _, tracked := o.tracked.Load(of); namespaces > 1 && (tracked || o.everyKind.Load()) {
		return errOwnWrites
	}
	return nil
}
