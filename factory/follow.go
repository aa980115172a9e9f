package factory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/leftscope"
)

const (
	// gatherFor is how long a change to the namespaces waits for others.
	gatherFor = 100 * time.Millisecond
	// A reload that adds namespaces may take reloadPatience, and perNamespace for each, since
	// their lists may have to wait for the client's rate limiter.
	reloadPatience = 30 * time.Second
	perNamespace   = time.Second
	// A failed reload is tried again after firstRetry, doubling up to longestRetry.
	firstRetry, longestRetry = time.Second, 30 * time.Second
)

// FollowNamespaces keeps f on the namespaces whose labels match s, by reloading it with
// [WithOptionalNamespaces]. It blocks until ctx ends, and then returns nil.
//
// namespaces is any informer of Namespace objects, which the caller starts. Until that has
// synced, f is left as it is. So build f with WithOptionalNamespaces and no names, or it will
// first read all namespaces. A namespace that is terminating is followed until it is gone.
//
// Changes that come together take one reload. A reload that fails is logged and tried again,
// with fewer new namespaces at a time, so that one that cannot be read does not keep the
// others out. It can delay them: a reload gets 30 seconds, and one more for each new namespace.
// A 403 delays nobody.
//
// While it runs, a reload that sets other namespaces for the whole factory is refused.
//
// It is an error if an argument is bad, if f has been shut down when there is a change to make, or if a
// namespaced informer has handlers and [LeftScopeAsDelete] is not in force.
func FollowNamespaces(ctx context.Context, namespaces cache.SharedInformer, s labels.Selector, f Lifecycle) error {
	if err := follow(ctx, namespaces, s, f); err != nil {
		return fmt.Errorf("follow namespaces: %w", err)
	}
	return nil
}

func follow(ctx context.Context, namespaces cache.SharedInformer, s labels.Selector, f Lifecycle) (err error) {
	switch {
	case isNil(namespaces):
		return errors.New("the namespace informer is nil")
	case s == nil:
		return errors.New("the selector is nil: to follow every namespace, pass labels.Everything()")
	case isNil(f):
		return errors.New("the factory is nil")
	}
	if err := unusable(f); err != nil {
		return err
	}
	for _, member := range config.MembersOf(f) {
		stop, err := member.Follow()
		if err != nil {
			return err
		}
		defer stop()
	}
	changed := make(chan struct{}, 1)
	notice := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	registration, err := namespaces.AddEventHandler(leftscope.Harmless{ResourceEventHandler: cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { notice() },
		UpdateFunc: func(_, _ any) { notice() },
		DeleteFunc: func(any) { notice() },
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, namespaces.RemoveEventHandler(registration)) }()

	follower, delay := follower{factory: f}, firstRetry
	var retry <-chan time.Time
	for synced, changes := registration.HasSyncedChecker().Done(), (chan struct{})(nil); ; {
		select {
		case <-synced:
			synced, changes = nil, changed
		case <-changes:
			select {
			case <-time.After(gatherFor):
			case <-ctx.Done():
			}
		case <-retry:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		wanted, err := matching(namespaces.GetStore(), s)
		if err != nil {
			return err
		}
		if err = follower.reach(ctx, wanted); err == nil || ctx.Err() != nil {
			retry, delay = nil, firstRetry
			continue
		}
		if errors.Is(err, leftscope.ErrNotAgreed) {
			return err
		}
		if err := unusable(f); err != nil {
			return err
		}
		klog.FromContext(ctx).Error(err, "Could not follow the namespaces; will retry", "delay", delay)
		retry, delay = time.After(delay), min(2*delay, longestRetry)
	}
}

// unusable returns why no reload of f can ever work, or nil.
func unusable(f Lifecycle) error {
	switch status := f.InformerStatus(); status.State {
	case Failed:
		return errors.New(status.Error)
	case ShutDown:
		return errors.New("the factory has been shut down")
	default:
		return nil
	}
}

// matching returns the names of the namespaces that s selects.
func matching(namespaces cache.Store, s labels.Selector) (sets.Set[string], error) {
	names := sets.Set[string]{}
	for _, obj := range namespaces.List() {
		namespace, err := meta.Accessor(obj)
		if err != nil || namespace.GetNamespace() != "" {
			return nil, fmt.Errorf("the informer is not one of namespaces: it holds a %T", obj)
		}
		if s.Matches(labels.Set(namespace.GetLabels())) {
			names.Insert(namespace.GetName())
		}
	}
	return names, nil
}

// follower takes a factory to a set of namespaces.
type follower struct {
	factory Lifecycle
	// suspects are the new namespaces of reloads that have failed, in batches. One of each may be to blame.
	suspects [][]string
}

// reach drops namespaces first, which takes no request. It then adds those that are not suspects,
// and each batch of suspects in turn. A batch that fails ends the call, and is halved for the next.
func (f *follower) reach(ctx context.Context, wanted sets.Set[string]) error {
	current, settled := f.current()
	if settled && current.Equal(wanted) {
		f.suspects = nil
		return nil
	}
	if current.Has(metav1.NamespaceAll) {
		return f.reload(ctx, wanted, len(wanted)) // Any smaller step would drop objects that are wanted.
	}
	kept, fresh := current.Intersection(wanted), wanted.Difference(current)
	if !kept.Equal(current) || len(fresh) == 0 {
		if err := f.reload(ctx, kept, 0); err != nil {
			return err
		}
	}

	for n, batch := range f.suspects {
		f.suspects[n] = slices.DeleteFunc(batch, func(name string) bool { return !fresh.Has(name) })
		fresh.Delete(f.suspects[n]...)
	}
	f.suspects = slices.DeleteFunc(f.suspects, func(batch []string) bool { return len(batch) == 0 })
	if len(fresh) > 0 {
		f.suspects = slices.Insert(f.suspects, 0, sets.List(fresh))
	}
	for len(f.suspects) > 0 {
		batch := f.suspects[0]
		f.suspects = f.suspects[1:]
		if err := f.reload(ctx, kept.Insert(batch...), len(batch)); err != nil {
			half := len(batch) / 2
			f.suspects = append(f.suspects, batch[:half:half], batch[half:])
			return err
		}
	}
	return nil
}

// current returns the namespaces that any member has. settled says that all have the same, as optional ones.
func (f *follower) current() (namespaces sets.Set[string], settled bool) {
	namespaces, settled = sets.Set[string]{}, true
	members := config.MembersOf(f.factory)
	first := members[0].Config()
	for _, member := range members {
		c := member.Config()
		namespaces.Insert(*c.Namespaces...)
		settled = settled && config.Value(c.OptionalNamespaces) && slices.Equal(*c.Namespaces, *first.Namespaces)
	}
	return namespaces, settled
}

func (f *follower) reload(ctx context.Context, namespaces sets.Set[string], added int) error {
	ctx, cancel := context.WithTimeout(ctx, reloadPatience+time.Duration(added)*perNamespace)
	defer cancel()
	return f.factory.Reload(ctx, func(c *config.Config) { c.SetFollowedNamespaces(sets.List(namespaces)) })
}
