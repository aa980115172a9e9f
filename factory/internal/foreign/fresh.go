package foreign

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// errNoProof means that the sink has the informer's first list, and that nothing
// more can be shown.
var errNoProof = errors.New("its constructor returned an informer whose ListerWatcher, or whose objects' versions, are out of reach, so it cannot be proved fresh: build it with informer.New")

// poll is how often a wait looks again. The informer has no way to wake it.
const poll = 5 * time.Millisecond

// WaitForVersion is WaitForFresh, as far as that can be proved.
func (l *loop) WaitForVersion(ctx context.Context, _ string, since listwatch.Moment) error {
	if err := l.WaitForFresh(ctx, since); !errors.Is(err, errNoProof) {
		return err
	}
	return nil
}

// WaitForFresh makes a consistent list through the informer's ListerWatcher, and
// waits until the sink is at least that far on.
func (l *loop) WaitForFresh(ctx context.Context, _ listwatch.Moment) error {
	var failure *listwatch.Error
	for patience := time.Second; ; patience = min(2*patience, 30*time.Second) {
		var listed, absent bool
		_ = wait.PollUntilContextCancel(ctx, poll, true, func(context.Context) (bool, error) { // ctx is checked below.
			absent = l.Status().Condition.Excused
			_, listed = l.current()
			return listed || absent, nil
		})
		if !listed && !absent {
			failure = l.Status().Err
			break
		}
		// The informer's last 404 may be old, so the server is asked even then.
		target, err := l.list(ctx)
		switch {
		case absent && errors.Is(err, errNoProof), l.optional.Load() && apierrors.IsNotFound(err):
			return nil
		case errors.Is(err, errNoProof):
			return err
		}
		if err != nil && ctx.Err() == nil {
			failure = &listwatch.Error{Verb: "list", Resource: l.options.Description, Err: err}
		}
		// An object that has been deleted since never arrives, hence another list.
		matched := wait.PollUntilContextTimeout(ctx, poll, patience, true, func(context.Context) (bool, error) {
			if _, listed := l.current(); err != nil || !listed {
				return false, nil //nolint:nilerr // A failed list is made again once the patience has run out.
			}
			return l.holds(target)
		})
		if matched == nil || errors.Is(matched, errNoProof) {
			return matched
		}
		if ctx.Err() != nil {
			break
		}
	}
	if failure == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w; last error: %w", context.Cause(ctx), failure)
}

// inventory is what the server held at one version.
type inventory struct {
	version     string
	items       map[string]object.Record
	transformed bool
}

func (l *loop) list(ctx context.Context) (inventory, error) {
	informer, _ := l.current()
	found := inspect(informer)
	if !found.known {
		return inventory{}, errNoProof
	}
	target := inventory{items: map[string]object.Record{}, transformed: found.transform != nil}
	// The constructor may have set a selector, and the informer may not have taken ours.
	shard := sharding.Everything()
	if config.Shards(found.shard) {
		shard = found.shard
	} else if config.Shards(l.options.Selector) {
		shard = l.options.Selector
	}
	list, err := cache.ToListerWithContext(found.source).ListWithContext(ctx, metav1.ListOptions{ShardSelector: shard.String()})
	if err != nil {
		return target, err
	}
	if target.version, err = meta.NewAccessor().ResourceVersion(list); err != nil {
		return target, err
	}
	return target, meta.EachListItem(list, func(obj runtime.Object) error {
		kept, err := shard.Matches(obj)
		if kept {
			item := itemOf(obj)
			target.items[item.Key] = item
		}
		return err
	})
}

// holds reports whether the sink has the inventory, or something later. Changes
// come in order, so one that is later than the inventory settles it.
func (l *loop) holds(target inventory) (bool, error) {
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	keys := l.writer.sink.Keys()
	same := len(keys) == len(target.items)
	for _, key := range keys {
		stored, _ := l.writer.sink.Get(key)
		listed, isListed := target.items[key]
		if listwatch.Reached(stored.Stamp.Version, target.version) && stored.Stamp.Version != target.version && listed.Stamp != stored.Stamp {
			return true, nil
		}
		switch {
		case !isListed:
			same = false
		case listed.Stamp.Version != "" && stored.Stamp.Version == "", listed.Stamp.Version == "" && target.transformed:
			return false, errNoProof
		case listed.Stamp.Version == "":
			same = same && stored.Same(listed)
		default:
			same = same && stored.Stamp.Version == listed.Stamp.Version
		}
	}
	return same, nil
}
