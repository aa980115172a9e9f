package stock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// ErrNoProof means that the sink has the informer's first list, and that nothing
// more can be shown.
var ErrNoProof = errors.New("its constructor returned an informer whose ListerWatcher, or whose objects' versions, are out of reach, so it cannot be proved fresh: build it with informer.New")

// poll is how often a wait looks again. The informer has no way to wake it.
const poll = 5 * time.Millisecond

// WaitForVersion is WaitForFresh, as far as that can be proved.
func (l *Loop) WaitForVersion(ctx context.Context, _ string) error {
	if err := l.WaitForFresh(ctx); !errors.Is(err, ErrNoProof) {
		return err
	}
	return nil
}

// WaitForFresh makes a consistent list through the informer's ListerWatcher, and
// waits until the sink is at least that far on.
func (l *Loop) WaitForFresh(ctx context.Context) error {
	var failure *listwatch.Error
	for patience := time.Second; ; patience = min(2*patience, 30*time.Second) {
		var listed, absent bool
		_ = wait.PollUntilContextCancel(ctx, poll, true, func(context.Context) (bool, error) { // ctx is checked below.
			missing := l.Status().Missing
			l.edit(func() { listed, absent = l.listed, l.optional && missing })
			return listed || absent, nil
		})
		if absent {
			return nil
		}
		if !listed {
			failure = l.Status().Err
			break
		}
		target, err := l.list(ctx)
		if errors.Is(err, ErrNoProof) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			failure = &listwatch.Error{Verb: "list", Resource: l.options.Description, Err: err}
		}
		// An object that has been deleted since never arrives, hence another list.
		matched := wait.PollUntilContextTimeout(ctx, poll, patience, true, func(context.Context) (bool, error) {
			if err != nil {
				return false, nil //nolint:nilerr // A failed list is made again once the patience has run out.
			}
			return l.holds(target)
		})
		if matched == nil || errors.Is(matched, ErrNoProof) {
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
	items       map[string]listwatch.Item
	transformed bool
}

func (l *Loop) list(ctx context.Context) (inventory, error) {
	found := inspect(l.current())
	if !found.known {
		return inventory{}, ErrNoProof
	}
	target := inventory{items: map[string]listwatch.Item{}, transformed: found.transform != nil}
	list, err := cache.ToListerWithContext(found.source).ListWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return target, err
	}
	if target.version, err = meta.NewAccessor().ResourceVersion(list); err != nil {
		return target, err
	}
	return target, meta.EachListItem(list, func(obj runtime.Object) error {
		item := itemOf(obj)
		target.items[item.Key] = item
		return nil
	})
}

// holds reports whether the sink has the inventory, or something later. Changes
// come in order, so one that is later than the inventory settles it.
func (l *Loop) holds(target inventory) (bool, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	keys := l.sink.Keys()
	same := len(keys) == len(target.items)
	for _, key := range keys {
		stored, _ := l.sink.Get(key)
		listed, isListed := target.items[key]
		if order, err := resourceversion.CompareResourceVersion(stored.Stamp.Version, target.version); err == nil && order > 0 && listed.Stamp != stored.Stamp {
			return true, nil
		}
		switch {
		case !isListed:
			same = false
		case listed.Stamp.Version != "" && stored.Stamp.Version == "", listed.Stamp.Version == "" && target.transformed:
			return false, ErrNoProof
		case listed.Stamp.Version == "":
			same = same && stored.Same(listed)
		default:
			same = same && stored.Stamp.Version == listed.Stamp.Version
		}
	}
	return same, nil
}
