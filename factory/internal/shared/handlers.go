package shared

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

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
	if handler == nil {
		return nil, errors.New("handler was not added: it is nil")
	}
	logger := klog.Background()
	if options.Logger != nil {
		logger = *options.Logger
	}
	l := newListener(handler, i.description, registrationSite(), logger)
	if options.ResyncPeriod != nil {
		l.ownResync = new(*options.ResyncPeriod)
	}
	period, err := i.register(l)
	if err != nil {
		return nil, err
	}
	if period.asked > 0 && period.granted != period.asked {
		logger.Info("Warning: the informer cannot resync a handler at the period that it asked for", "type", i.description, "asked", period.asked, "granted", period.granted)
	}
	return l, nil
}

type resyncPeriod struct{ asked, granted time.Duration }

// register gives l the store's contents and then every change, with no gap.
func (i *Informer) register(l *listener) (resyncPeriod, error) {
	i.changes.Lock()
	defer i.changes.Unlock()

	period, started, err := i.enlist(l)
	if err != nil {
		return period, err
	}
	// Before the first run, what a caller has put in the store is announced to nobody.
	if started {
		l.push(i.bound(), i.snapshot(added), false)
	}
	if i.HasSynced() {
		l.synced.UpstreamHasSynced()
	}
	return period, nil
}

func (i *Informer) enlist(l *listener) (period resyncPeriod, started bool, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.overLocked() {
		return period, false, fmt.Errorf("handler was not added: the informer for %s has stopped already", i.description)
	}
	asked := *cmp.Or(l.ownResync, &i.spec.Resync)
	i.scheduleResyncLocked(l, asked, i.current == nil)
	i.listeners.Store(new(append(slices.Clone(*i.listeners.Load()), l)))
	if i.current != nil {
		l.startIn(i.current.Run)
	}
	return resyncPeriod{asked, l.resync}, i.current != nil, nil
}

// snapshot returns an initial add, or an update that changes nothing, for every
// stored object. The caller holds changes.
func (i *Informer) snapshot(v verb) []notification {
	keys := i.store.ListKeys()
	notifications := make([]notification, 0, len(keys))
	for _, key := range keys {
		if obj, found := i.store.lookup(key); found {
			notifications = append(notifications, notification{verb: v, key: key, old: obj, object: obj, initial: v == added})
		}
	}
	return notifications
}

// RemoveEventHandler implements cache.SharedInformer.
func (i *Informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	l, ok := handle.(*listener)
	if !ok {
		return fmt.Errorf("handler was not removed: a %T is not a registration of this kind of informer", handle)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	listeners := *i.listeners.Load()
	if at := slices.Index(listeners, l); at >= 0 {
		i.listeners.Store(new(slices.Concat(listeners[:at], listeners[at+1:])))
		l.remove()
	}
	return nil
}

// registrationSite returns where the user's code is adding a handler. Most
// handlers are anonymous functions inside one of client-go's types, so that is
// the only name that leads an operator to them.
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
