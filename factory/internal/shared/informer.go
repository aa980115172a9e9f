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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Config describes an informer as its constructor built it.
type Config struct {
	cache.SharedIndexInformerOptions

	Example runtime.Object
	// Resource is empty if the constructor does not know it.
	Resource schema.GroupVersionResource
	// ClusterScoped says that the resource is known to have no namespaces.
	ClusterScoped bool

	Origin Origin
	// Rebind, if set, returns the origin for another client of the same type.
	Rebind    func(client any) Origin
	Namespace string
	Tweak     func(*metav1.ListOptions)
	// Backlog is as in Spec, but zero leaves it to the factory.
	Backlog int
}

// Informer is a cache.SharedIndexInformer that a factory can restart and reload.
type Informer struct {
	config      Config
	description string
	store       *store
	synced      chan struct{}
	changed     signal
	mutations   cache.MutationDetector
	relists     atomic.Int64

	// Jobs that two runs, or two feeds, must not do at once.
	detecting, transforming, reporting run.Turn

	changes  sync.Mutex
	contents *contents
	shown    atomic.Pointer[layout] // written under changes; nil until synced

	mu        sync.Mutex
	adopted   bool // a factory owns it
	spec      Spec
	place     int
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
	current   *session   // the latest run; nil until the first
	runs      []*run.Run // the latest, and earlier ones that had not finished by then
	retired   bool       // there will be no further run
	// clusterScoped says that the server has told us so.
	clusterScoped bool
	// resyncCheck is how often handlers are asked whether a resync is due.
	resyncCheck time.Duration
	nextCheck   time.Time

	// Written under mu and read without it.
	wanted    atomic.Pointer[layout] // empty until the first run
	listeners atomic.Pointer[[]*listener]
	backlog   atomic.Int64
}

var _ cache.SharedIndexInformer = (*Informer)(nil)

// New returns an informer. It starts no goroutine and makes no request.
func New(config Config) *Informer {
	i := &Informer{
		config:       config,
		description:  describe(config),
		store:        newStore(config.SharedIndexInformerOptions),
		synced:       make(chan struct{}),
		mutations:    cache.NewCacheMutationDetector(fmt.Sprintf("%T", config.Example)),
		detecting:    run.NewTurn(),
		transforming: run.NewTurn(),
		reporting:    run.NewTurn(),
	}
	i.contents = &contents{store: i.store, hidden: map[string]listwatch.Stamp{}, strays: map[string]string{}}
	i.wanted.Store(newLayout(nil))
	i.listeners.Store(new([]*listener))
	i.setSpecLocked(i.OwnSpec())
	return i
}

// OwnSpec returns the spec that the informer was built with.
func (i *Informer) OwnSpec() Spec {
	c := &i.config
	return Spec{Origin: &c.Origin, Namespaces: []string{c.Namespace}, Tweak: c.Tweak, Resync: c.ResyncPeriod, Backlog: c.Backlog}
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

// LastSyncResourceVersion implements cache.SharedInformer. Over several namespaces
// it is the earliest of their versions.
func (i *Informer) LastSyncResourceVersion() (earliest string) {
	for n, f := range i.wanted.Load().feeds {
		if version := f.loop.Version(); n == 0 || version == "" || notAfter(version, earliest) {
			earliest = version
		}
	}
	return earliest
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
