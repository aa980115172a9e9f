package sharedinformer

import (
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
)

// Foreign is an informer that others have built, and that runs as on client-go. An empty [Informer] stands for it.
type Foreign struct {
	Informer cache.SharedIndexInformer
	// Why says why it was not taken over.
	Why string
}

// Refuse returns the error for something that such an informer cannot do.
func (f *Foreign) Refuse(what string) error {
	return fmt.Errorf("%s: it runs as on client-go, because %s: have the constructor return a new informer from informer.New or client-go, and use only what InformerFor returns", what, f.Why)
}

// correct turns the status of the empty informer into that of the foreign one. f may be nil.
func (f *Foreign) correct(status *factory.InformerStatus) {
	if f == nil {
		return
	}
	status.RunsOnClientGo = f.Why
	if store := f.Informer.GetStore(); store != nil {
		status.Objects = len(store.ListKeys())
	}
	// client-go does not say whether its watch is up.
	if status.State == factory.Watching {
		status.State = factory.Unknown
	}
	for n, stream := range status.Streams {
		if stream.State == factory.Watching {
			status.Streams[n].State = factory.Unknown
		}
	}
}
