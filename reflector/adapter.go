package reflector

import "github.com/safeinformer/safeinformer/internal/listwatch"

// sinkAdapter lets the loop write to a [Sink].
type sinkAdapter struct{ Sink }

func (a sinkAdapter) Get(key string) (listwatch.Item, bool) {
	item, found := a.Sink.Get(key)
	return item.unwrap(), found
}

func (a sinkAdapter) Replace(list *listwatch.List) {
	items := make([]Item, len(list.Items()))
	for n, item := range list.Items() {
		items[n] = wrapItem(item)
	}
	a.Sink.Replace(items, list.Version)
}

func (a sinkAdapter) Apply(event listwatch.Event) { a.Sink.Apply(wrapEvent(event)) }

// A [Reflector] sets no object aside and has no optional resource, so these have nothing to do.
func (sinkAdapter) SetAside(listwatch.Event) {}
func (sinkAdapter) NotFound()                {}
func (sinkAdapter) Reject(listwatch.Event)   {}

func (a sinkAdapter) Announce(life []listwatch.Event) {
	events := make([]Event, len(life))
	for n, event := range life {
		events[n] = wrapEvent(event)
	}
	a.Sink.Announce(events)
}

func wrapItem(item listwatch.Item) Item {
	return Item{Key: item.Key, Object: item.Object, Stamp: Stamp(item.Stamp), Unchanged: item.Unchanged}
}

func wrapEvent(event listwatch.Event) Event {
	return Event{Type: event.Type, Item: wrapItem(event.Item)}
}

func wrapStatus(s listwatch.Status) Status {
	return Status{
		Watching: s.Watching, Down: s.Down, Err: s.Err, Polling: s.Polling, Missing: s.Missing, LastContact: s.LastContact,
		Lists: s.Lists, Listing: s.Listing, Received: s.Received,
	}
}
