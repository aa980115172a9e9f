package sharedinformer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/delivery"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// Informer is a cache.SharedIndexInformer that a factory can restart and reload.
type Informer struct {
	identity
	contents
	driver driver
}

// identity is what an informer was built to hold. It does not change.
type identity struct {
	config      Config
	description string
}

// contents is what the sinks of an informer's streams write to. Each field guards itself.
type contents struct {
	store     *store.Store
	publisher *delivery.Publisher
	table     *wire.Table
	relists   atomic.Int64
	failures  listwatch.Failures
	changes   atomic.Pointer[changeLog] // nil but in a reload
}

var _ cache.SharedIndexInformer = (*Informer)(nil)

// New returns an informer. It starts no goroutine and makes no request.
func New(config Config) *Informer {
	options := config.SharedIndexInformerOptions
	options.ObjectDescription = describe(config)
	i := &Informer{identity: identity{config, options.ObjectDescription}, contents: contents{store: store.New(options, config.Encoder)}}
	i.publisher = delivery.NewPublisher(i.store, i.description, config.Example)
	i.table = wire.NewTable(func() int {
		if !i.HasSynced() {
			return -1
		}
		return i.store.Len()
	})
	if config.Encoder != nil {
		i.table.LimitSharing(i.mostSharing)
	}
	i.driver = driver{
		identity: &i.identity, contents: &i.contents, transforming: run.NewTurn(), reporting: run.NewTurn(),
		streams: map[watchset.ID]*stream{}, peers: map[watchset.Epoch]*listwatch.Peers{}, desired: newGeneration(nil),
	}
	i.driver.setSpecLocked(config.spec(watchset.Target{Tweak: config.Tweak}))
	return i
}

// mostSharing returns what the next object from the wire should share with others.
func (i *identity) mostSharing() wire.Sharing {
	switch encoder := i.config.Encoder; {
	case !encoder.Encodes():
		return wire.ShareParts
	case encoder.Declining():
		return wire.ShareStrings // A handler's edit of anything else would be encoded into later objects.
	default:
		return wire.ShareNothing
	}
}

// Config returns what the informer was built with, which the caller must not change.
func (i *Informer) Config() *Config { return &i.config }

func describe(config Config) string {
	if config.ObjectDescription != "" {
		return config.ObjectDescription
	}
	if u, ok := config.Example.(*unstructured.Unstructured); ok && u != nil && !u.GroupVersionKind().Empty() {
		return u.GroupVersionKind().String()
	}
	if config.Example == nil {
		return "<unspecified>"
	}
	return fmt.Sprintf("%T", config.Example)
}

// Unwrap returns the Informer that informer is, or is a view of, or that is inside client-go's
// typed wrapper. It does not look into other wrappers, whose own Run a factory would then bypass.
func Unwrap(informer cache.SharedIndexInformer) (*Informer, bool) {
	if view, ok := UnwrapView(informer); ok {
		return view.Informer, true
	}
	own, ok := InsideTypedWrapper(informer).(*Informer)
	return own, ok
}

// UnwrapView is [Unwrap] for a View.
func UnwrapView(informer cache.SharedIndexInformer) (*View, bool) {
	view, ok := InsideTypedWrapper(informer).(*View)
	return view, ok
}

// InsideTypedWrapper returns what client-go's typed wrapper holds, or any other informer as it is.
func InsideTypedWrapper(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	t := reflect.TypeOf(informer)
	if t == nil || t.Kind() != reflect.Pointer || reflect.ValueOf(informer).IsNil() || t.Elem().PkgPath() != reflect.TypeFor[cache.Indexers]().PkgPath() {
		return informer
	}
	if inner := reflect.ValueOf(informer).Elem().FieldByName("SharedIndexInformer"); inner.IsValid() {
		wrapped, _ := reflect.TypeAssert[cache.SharedIndexInformer](inner)
		return InsideTypedWrapper(wrapped)
	}
	return informer
}

// GetStore implements cache.SharedInformer.
func (i *Informer) GetStore() cache.Store { return i.store.Indexer() }

// GetIndexer implements cache.SharedIndexInformer.
func (i *Informer) GetIndexer() cache.Indexer { return i.store.Indexer() }

// AddIndexers implements cache.SharedIndexInformer.
func (i *Informer) AddIndexers(indexers cache.Indexers) error {
	if i.driver.snapshot().state == ended {
		return store.ErrStopped
	}
	return i.store.Indexer().AddIndexers(indexers)
}

// HasSynced implements cache.SharedInformer. Once true it stays true, across
// restarts too.
func (i *Informer) HasSynced() bool { return i.publisher.HasSynced() }

// HasSyncedChecker implements cache.SharedInformer.
func (i *Informer) HasSyncedChecker() cache.DoneChecker {
	return syncedChecker{i.description, i.publisher.Synced()}
}

type syncedChecker struct {
	description string
	done        <-chan struct{}
}

func (c syncedChecker) Name() string          { return "SharedIndexInformer " + c.description }
func (c syncedChecker) Done() <-chan struct{} { return c.done }

// LastSyncResourceVersion implements cache.SharedInformer. Over several namespaces
// it is the earliest of their versions.
func (i *Informer) LastSyncResourceVersion() string { return i.driver.snapshot().desired.version() }

// ResyncPeriod returns the default period that is in force.
func (i *Informer) ResyncPeriod() time.Duration {
	i.driver.mu.Lock()
	defer i.driver.mu.Unlock()
	return i.driver.spec.Resync
}

// SetTransform implements cache.SharedInformer.
func (i *Informer) SetTransform(transform cache.TransformFunc) error {
	return i.driver.setCallback(func(c *callbacks) { c.transform = transform })
}

// SetWatchErrorHandler implements cache.SharedInformer.
func (i *Informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	return i.SetWatchErrorHandlerWithContext(withContext(handler))
}

func withContext(handler cache.WatchErrorHandler) cache.WatchErrorHandlerWithContext {
	if handler == nil {
		return nil
	}
	return func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) }
}

// SetWatchErrorHandlerWithContext implements cache.SharedInformer.
func (i *Informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	return i.driver.setCallback(func(c *callbacks) { c.onError = handler })
}

var errStarted = errors.New("informer has already started") // Programs match client-go's text.

func (d *driver) setCallback(set func(*callbacks)) error {
	d.lockAndNoticeStop()
	defer d.mu.Unlock()
	if d.session != nil {
		return errStarted
	}
	set(&d.callbacks)
	return nil
}

// GetController implements cache.SharedInformer. The controller cannot be run.
func (i *Informer) GetController() cache.Controller { return controller{i} }

type controller struct{ informer cache.SharedInformer }

func (controller) Run(<-chan struct{})                   {}
func (controller) RunWithContext(context.Context)        {}
func (c controller) HasSynced() bool                     { return c.informer.HasSynced() }
func (c controller) HasSyncedChecker() cache.DoneChecker { return c.informer.HasSyncedChecker() }
func (c controller) LastSyncResourceVersion() string     { return c.informer.LastSyncResourceVersion() }
