package controllerruntime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Each representation of a kind has a watch of its own, and one may lag. A reconcile that an event of one has
// caused must not read an older object from another, since no further event would come. So a read waits
// while its store is behind, for that key, a sibling that has handlers. A kind with no sibling pays nothing.

const (
	// lagPatience is how long a watch that is behind may bring nothing, before the server is asked.
	lagPatience = 2 * time.Second
	// lagProofTimeout is how long that may take. It includes a relist, if the watch has gone silent.
	lagProofTimeout = 8 * time.Second
)

// siblings is what an entry knows of the cache's other informers of its kind.
type siblings struct {
	// all is nil if there are none.
	all atomic.Pointer[[]*entry]
	// announced has the names that their handlers have heard of, until a list has caught up on them.
	announced announcedNames
	// everHandled says that the entry itself has been given a handler.
	everHandled atomic.Bool
	stalls      stalls
}

// linkSiblings tells each entry of the others of its kind.
func linkSiblings(byKey map[key]*entry) {
	for _, e := range byKey {
		var others []*entry
		for _, representation := range allRepresentations {
			if other := byKey[key{e.gvk, representation}]; other != nil && other != e {
				others = append(others, other)
			}
		}
		if others == nil {
			e.siblings.all.Store(nil)
		} else {
			e.siblings.all.Store(&others)
		}
	}
}

// hasHandlers is false for an informer that is only read or indexed.
func (e *entry) hasHandlers() bool { return e.watchers.Load() > 0 && e.siblings.everHandled.Load() }

// kindHasHandlers reports whether the entry or a sibling has any.
func (e *entry) kindHasHandlers() bool {
	others := e.siblings.all.Load()
	return e.hasHandlers() || (others != nil && slices.ContainsFunc(*others, (*entry).hasHandlers))
}

// isBehind reports whether one informer has yet to get a change of a key that another has had. Both have the
// same selectors, so it will get that change too.
func isBehind(own, other sharedinformer.Lookup) bool {
	switch {
	case other.Unknown != sharedinformer.Known, own.Item.ByProgram, other.Item.ByProgram:
		return false
	case own.Unknown == sharedinformer.NotInstalled:
		return other.Stored
	case own.Unknown != sharedinformer.Known && own.Unknown != sharedinformer.KeyLeftOut, !listwatch.Orderable(own.Version):
		return false
	case other.Stored:
		changed := other.Item.Stamp.Version
		return listwatch.Orderable(changed) && !listwatch.Reached(own.Version, changed) && !listwatch.Reached(own.Item.Stamp.Version, changed)
	default: // The other has been past this object's version, and lacks it.
		return own.Stored && listwatch.Reached(other.Version, own.Item.Stamp.Version) && !listwatch.Reached(own.Version, other.Version)
	}
}

// isBehindOn reports whether any sibling is ahead for a key.
func (e *entry) isBehindOn(key string) bool {
	others := e.siblings.all.Load()
	return others != nil && slices.ContainsFunc(*others, func(other *entry) bool {
		ahead := other.informer.Lookup(key)
		return isBehind(e.informer.Lookup(key), ahead)
	})
}

// catchUpOn returns nil once the store has every change of an object that a sibling's handlers may have heard of.
func (a access) catchUpOn(ctx context.Context, name client.ObjectKey) error {
	others := a.siblings.all.Load()
	if others == nil {
		return nil
	}
	key := toolscache.NamespacedNameAsObjectName(name).String()
	for _, other := range *others {
		if !other.hasHandlers() {
			continue
		}
		if ahead := other.informer.Lookup(key); isBehind(a.lookup(key), ahead) {
			// After a restore of the server, it is the sibling that comes back.
			behind := func(own sharedinformer.Lookup) bool {
				return isBehind(own, ahead) && isBehind(own, other.informer.Lookup(key))
			}
			if err := a.waitWhile(ctx, name.Namespace, key, behind); err != nil {
				// The cause is not wrapped, since a caller that tests for a status means that of its own request.
				return fmt.Errorf("unable to read %s %s: handlers have heard of a later version than the %T informer has: %s", a.gvk.Kind, key, a.example, err.Error())
			}
		}
	}
	return nil
}

// catchUpIn is catchUpOn for all the objects in a namespace, or with "" in every namespace.
func (a access) catchUpIn(ctx context.Context, namespace string) error {
	if a.siblings.all.Load() == nil {
		return nil
	}
	for _, announced := range a.siblings.announced.in(namespace) {
		if err := a.catchUpOn(ctx, announced.name); err != nil {
			return err
		}
		a.siblings.announced.remove(announced)
	}
	return nil
}

// waitWhile waits for as long as the key's watch is behind, and is moving.
func (a access) waitWhile(ctx context.Context, namespace, key string, behind func(sharedinformer.Lookup) bool) error {
	current := a.informer.Current()
	if current == nil {
		return nil
	}
	watch := watchAt{loop: a.informer.LoopOf(namespace).Loop}
	if a.onDemand != nil {
		watch.key = key
	}
	quiet := time.NewTimer(lagPatience)
	defer quiet.Stop()
	for version := a.lookup(key).Version; ; {
		changed := a.informer.Changed()
		own := a.lookup(key)
		if !behind(own) {
			return nil
		}
		if watch.version = own.Version; a.siblings.stalls.has(watch) {
			return a.whyStalled()
		}
		if own.Unknown == sharedinformer.NotInstalled {
			quiet.Reset(0) // The proof wakes a loop that polls for its CRD.
		} else if own.Version != version {
			version = own.Version
			quiet.Reset(lagPatience)
		}
		select {
		case <-changed:
		case <-current.Done():
			return nil // A cache that has stopped answers with what it had.
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-quiet.C:
			if a.siblings.stalls.join(watch) {
				return a.whyStalled()
			}
			if a.proveFresh(ctx, namespace) || !behind(a.lookup(key)) {
				return nil
			}
			if watch.version = a.lookup(key).Version; ctx.Err() == nil {
				a.siblings.stalls.add(watch)
			}
			return a.whyStalled()
		}
	}
}

// proveFresh reports whether a namespace has come to have all that the server has.
func (a access) proveFresh(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, lagProofTimeout)
	defer cancel()
	if namespace, hasOthers := a.informer.Namespace(name); hasOthers {
		return namespace.WaitForFresh(ctx)
	}
	return a.informer.WaitForFresh(ctx) == nil
}

func (a access) whyStalled() error {
	if err := a.informer.Progress(); err != nil {
		return err
	}
	return errors.New("its watch brings nothing")
}
