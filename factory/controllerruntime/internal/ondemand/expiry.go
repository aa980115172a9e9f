package ondemand

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"
)

// A watch is ended at most a quarter of its lifetime late, within these bounds.
const minSweepEvery, maxSweepEvery = 100 * time.Millisecond, time.Minute

// expireUnread ends the watches that nobody reads, until ctx ends.
func (l *Loop) expireUnread(ctx context.Context) {
	namespace := l.options.Key.Namespace
	for {
		lifetime := l.sources.config.Lifetime(namespace)
		select {
		case <-time.After(min(max(cmp.Or(lifetime/4, maxSweepEvery), minSweepEvery), maxSweepEvery)):
		case <-ctx.Done():
			return
		}
		// An object that a reload's new loop lacks, and the old one has, would pass for deleted.
		if lifetime = l.sources.config.Lifetime(namespace); lifetime > 0 && l.sources.config.Informer().LoopOf(namespace).Loop == l {
			l.sweep(ctx, lifetime)
		}
	}
}

// sweep ends the watches that have outlived their lifetime, oldest first, but for those that handlers may need and there is room for.
func (l *Loop) sweep(ctx context.Context, lifetime time.Duration) {
	unread := slices.DeleteFunc(l.allWatches(), func(w *watch) bool { return l.names.unreadFor(w.demand) < lifetime })
	if len(unread) == 0 {
		return
	}
	slices.SortFunc(unread, func(a, b *watch) int { return cmp.Compare(a.demand.lastRead.Load(), b.demand.lastRead.Load()) })
	hasHandlers, inUse := l.sources.config.HasHandlers(), l.names.inUse()
	var crowdedOut []*watch
	for _, w := range unread {
		l.write(func() {
			if ctx.Err() != nil || w.ended.Err() != nil || !w.isExpiredLocked(lifetime) {
				return
			}
			// If another representation has ended its watch of the name, that has decided it.
			if !w.demand.expired.Load() {
				if hasHandlers && w.refusal.Load() == nil {
					if inUse <= w.roomLocked() {
						return
					}
					crowdedOut = append(crowdedOut, w)
				}
				inUse--
			}
			w.expireLocked()
		})
	}
	if len(crowdedOut) > 0 {
		klog.FromContext(ctx).Info("OnDemand has ended unread watches to make room; handlers hear of those objects again after their next Get",
			"type", l.options.Description, "count", len(crowdedOut), "oldest", crowdedOut[0].name.String())
	}
}

// roomLocked returns how many names may be in use for the watch to stay though it is unread.
func (w *watch) roomLocked() int {
	room := w.loop.sources.config.Room
	if _, stored := w.loop.sink.Get(w.sink.key); stored {
		return room.Existing
	}
	return room.Absent
}
