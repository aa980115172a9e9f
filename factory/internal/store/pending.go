package store

import (
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
)

// pendingList is a stream's list, kept up to date until the store shows it.
type pendingList struct {
	*listwatch.List
	// deleted has the watch's last word on objects that the store showed at the time.
	deleted map[string]listwatch.Event
	// abandoned says that the stream has had a 404 since, and no longer keeps it up to date.
	abandoned bool
}

// apply takes one change. stored is what the store shows under its key, if anything.
func (p *pendingList) apply(event listwatch.Event, stored object.Record) {
	key := event.Item.Key
	p.Version = event.Item.Stamp.Version
	delete(p.SetAside, key)
	delete(p.Rejected, key)
	if event.LeftScope {
		p.Rejected[key] = event.Item.Stamp.UID
	}
	if event.Type != watch.Deleted {
		p.Put(event.Item)
		return
	}
	p.Remove(key)
	if !event.LeftScope && stored.Object != nil && stored.Stamp.UID == event.Item.Stamp.UID {
		if p.deleted == nil {
			p.deleted = map[string]listwatch.Event{}
		}
		event.Item.Decoded = nil // A cut-over has no use for it.
		p.deleted[key] = event
	}
}

func (p *pendingList) setAside(event listwatch.Event) {
	if event.Type == watch.Deleted {
		delete(p.SetAside, event.Item.Key)
	} else {
		p.SetAside[event.Item.Key] = event.Item.Stamp
	}
}

// keepLastGood makes sure that an object which this list has set aside neither goes
// nor goes back. An earlier stream may have stored later versions since the list was read.
func (p *pendingList) keepLastGood(stored func(key string) (object.Record, bool)) {
	for key, bad := range p.SetAside {
		last, found := stored(key)
		own, listed := p.Get(key)
		if found && !last.Stamp.Recreated(bad) && (!listed || !listwatch.Reached(own.Stamp.Version, last.Stamp.Version)) {
			last.Unchanged = true
			p.Put(last)
		}
	}
}

// reportedDelete returns the object for a delete that the list's watch has reported,
// and that is news after the stored version.
func (p *pendingList) reportedDelete(stored object.Record) (any, bool) {
	event, reported := p.deleted[stored.Key]
	last := event.Item
	switch {
	case !reported || last.Stamp.UID != stored.Stamp.UID:
		return nil, false
	case listwatch.Reached(stored.Stamp.Version, last.Stamp.Version):
		return nil, false // The object outlived the event, so it had only stopped matching.
	case listwatch.Reached(last.Stamp.Version, stored.Stamp.Version) && !event.StandIn:
		return last.Object, true
	default:
		return stored.Object, true // The event's object may be older, and this one cannot be a step back.
	}
}
