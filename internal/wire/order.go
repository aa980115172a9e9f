package wire

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// listOrder notices a list that is not sorted by key, as a server's cache sends before Kubernetes 1.32.
type listOrder struct {
	// watching says that the reply is past any list.
	watching        bool
	namespace, name string
	// seen counts the list's decoded objects, and behind those that were out of order.
	seen, behind int
	// unsorted says that the list in progress has had more than a few objects out of order.
	unsorted bool
}

func (o *listOrder) note(metadata metav1.Object) {
	if o.watching {
		return
	}
	namespace, name := metadata.GetNamespace(), metadata.GetName()
	if o.seen++; namespace < o.namespace || (namespace == o.namespace && name < o.name) {
		o.behind++
	}
	o.namespace, o.name = namespace, name
	o.unsorted = o.unsorted || (o.behind >= 8 && o.behind >= o.seen/4)
}

// longestNotWorthFinding returns the length up to which the table should not be searched for a protobuf
// string. In an unsorted list each search misses the processor's cache, and so does each shared string
// that the garbage collector marks. That would make a sync cost more CPU than client-go's.
func (o *listOrder) longestNotWorthFinding() int {
	const short, longList = 16, 12_000
	switch {
	case !o.unsorted:
		return 0
	case o.seen < longList:
		return short
	default:
		return longestString
	}
}

// endList says that no more objects of a list will come.
func (o *objectDecoder) endList() {
	if o.order.unsorted {
		o.options.Table.endUnsortedList()
	}
	o.order = listOrder{watching: true}
}
