package wire

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// listOrder notices a list that is not sorted by key, as a server's cache sends before Kubernetes 1.32.
type listOrder struct {
	// watching says that the reply is past any list.
	watching        bool
	namespace, name string
	seen, behind    int
}

func (o *listOrder) note(object runtime.Object) {
	metadata, ok := object.(metav1.Object)
	if o.watching || !ok {
		return
	}
	namespace, name := metadata.GetNamespace(), metadata.GetName()
	if o.seen++; namespace < o.namespace || (namespace == o.namespace && name < o.name) {
		o.behind++
	}
	o.namespace, o.name = namespace, name
}

// unsorted returns how many objects have come out of order, or 0 if that is only a few.
func (o *listOrder) unsorted() int {
	if o.watching || o.behind < 8 || o.behind < o.seen/4 {
		return 0
	}
	return o.behind
}

// endList is for when a reply has no more of a list to come.
func (r *reply) endList() {
	if !r.order.watching && r.order.behind > 0 {
		r.options.Table.endList()
	}
	r.order.watching = true
}
