package shared

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/reflector"
	"github.com/safeinformer/safeinformer/scheme"
)

// Config describes an informer.
type Config struct {
	cache.SharedIndexInformerOptions

	Example runtime.Object
	Tweak   func(*metav1.ListOptions)
	// Connect returns the source for one run. The registry is the factory's, or nil.
	Connect func(*scheme.Registry) (reflector.Source, error)
	// Backlog is how many updates may wait for a handler before they merge. Zero
	// leaves that to the factory or the default, and below zero they never do.
	Backlog int
}

// Informer is a cache.SharedIndexInformer that a factory can restart.
type Informer struct {
	config      Config
	description string
	store       *store
	synced      chan struct{}
	mutations   cache.MutationDetector

	// Jobs that two runs must not do at once.
	reflecting, detecting run.Turn

	changes sync.Mutex

	mu        sync.Mutex
	adopted   bool // a factory owns it
	registry  *scheme.Registry
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
	reflector *reflector.Reflector // nil until the first run
	current   *session             // the latest run; nil until the first
	retired   bool                 // there will be no further run
	// resyncCheck is how often handlers are asked whether a resync is due.
	resyncCheck time.Duration
	nextCheck   time.Time

	// Written under mu and read without it, for each event.
	listeners atomic.Pointer[[]*listener]
	backlog   atomic.Int64
}

var _ cache.SharedIndexInformer = (*Informer)(nil)

// New returns an informer. It starts no goroutine and makes no request.
func New(config Config) *Informer {
	i := &Informer{
		config:      config,
		description: describe(config),
		store:       newStore(config.SharedIndexInformerOptions),
		synced:      make(chan struct{}),
		mutations:   cache.NewCacheMutationDetector(fmt.Sprintf("%T", config.Example)),
		reflecting:  run.NewTurn(),
		detecting:   run.NewTurn(),
		resyncCheck: max(config.ResyncPeriod, 0),
	}
	i.listeners.Store(new([]*listener))
	i.backlog.Store(int64(config.Backlog))
	return i
}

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

// Unwrap returns the Informer that informer is, or that is inside client-go's
// typed wrapper. It does not look into other wrappers, whose own Run a factory
// would then bypass.
func Unwrap(informer cache.SharedIndexInformer) (*Informer, bool) {
	if own, ok := informer.(*Informer); ok {
		return own, true
	}
	t := reflect.TypeOf(informer)
	if t == nil || t.Kind() != reflect.Pointer || t.Elem().PkgPath() != reflect.TypeFor[cache.Indexers]().PkgPath() {
		return nil, false
	}
	if inner := reflect.ValueOf(informer).Elem().FieldByName("SharedIndexInformer"); inner.IsValid() {
		wrapped, _ := reflect.TypeAssert[cache.SharedIndexInformer](inner)
		return Unwrap(wrapped)
	}
	return nil, false
}

// Adopt applies a factory's settings. A backlog bound of the informer's own stays.
func (i *Informer) Adopt(registry *scheme.Registry, backlog int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.adopted, i.registry = true, registry
	i.backlog.CompareAndSwap(0, int64(backlog))
}

// GetStore implements cache.SharedInformer.
func (i *Informer) GetStore() cache.Store { return i.store }

// GetIndexer implements cache.SharedIndexInformer.
func (i *Informer) GetIndexer() cache.Indexer { return i.store }

// AddIndexers implements cache.SharedIndexInformer.
func (i *Informer) AddIndexers(indexers cache.Indexers) error {
	i.mu.Lock()
	over := i.overLocked()
	i.mu.Unlock()
	if over {
		return fmt.Errorf("indexer was not added: the informer for %s has stopped already", i.description)
	}
	return i.store.AddIndexers(indexers)
}

// HasSynced implements cache.SharedInformer. Once true it stays true, across
// restarts too.
func (i *Informer) HasSynced() bool { return cache.IsDone(i.HasSyncedChecker()) }

// HasSyncedChecker implements cache.SharedInformer.
func (i *Informer) HasSyncedChecker() cache.DoneChecker { return syncedChecker{i} }

type syncedChecker struct{ informer *Informer }

func (c syncedChecker) Name() string          { return "SharedIndexInformer " + c.informer.description }
func (c syncedChecker) Done() <-chan struct{} { return c.informer.synced }

// LastSyncResourceVersion implements cache.SharedInformer.
func (i *Informer) LastSyncResourceVersion() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.reflector == nil {
		return ""
	}
	return i.reflector.Version()
}

// SetTransform implements cache.SharedInformer.
func (i *Informer) SetTransform(transform cache.TransformFunc) error {
	return i.beforeStart(func() { i.transform = transform })
}

// SetWatchErrorHandler implements cache.SharedInformer.
func (i *Informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return i.SetWatchErrorHandlerWithContext(nil)
	}
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

// SetWatchErrorHandlerWithContext implements cache.SharedInformer.
func (i *Informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	return i.beforeStart(func() { i.onError = handler })
}

func (i *Informer) beforeStart(set func()) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.current != nil {
		return errors.New("informer has already started")
	}
	set()
	return nil
}

// GetController implements cache.SharedInformer. The controller cannot be run.
func (i *Informer) GetController() cache.Controller { return controller{i} }

type controller struct{ informer *Informer }

func (controller) Run(<-chan struct{})                   {}
func (controller) RunWithContext(context.Context)        {}
func (c controller) HasSynced() bool                     { return c.informer.HasSynced() }
func (c controller) HasSyncedChecker() cache.DoneChecker { return c.informer.HasSyncedChecker() }
func (c controller) LastSyncResourceVersion() string     { return c.informer.LastSyncResourceVersion() }
