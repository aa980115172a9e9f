package reflector

import "github.com/safeinformer/safeinformer/internal/listwatch"

// sinkAdapter lets the loop write to a [Sink].
type sinkAdapter struct{ Sink }

func (a sinkAdapter) Get(key string) (listwatch.Item, bool) {
	item, found := a.Sink.Get(key)
	return item.unwrap(), found
}

func (a sinkAdapter) Replace(listed []listwatch.Item, version string) {
	items := make([]Item, len(listed))
	for n, item := range listed {
		items[n] = wrapItem(item)
	}
	a.Sink.Replace(items, version)
}

func (a sinkAdapter) Apply(event listwatch.Event) { a.Sink.Apply(wrapEvent(event)) }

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
	return Event{Type: event.Type, Item: wrapItem(event.Item), More: event.More}
}
