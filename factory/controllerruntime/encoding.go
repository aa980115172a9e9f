package controllerruntime

import (
	"os"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// These say, in the status, why a kind is held decoded.
const (
	uncopiedByConfig = "cache.Options has UnsafeDisableDeepCopy for it"
	uncopiedByCall   = "the program has read it with UnsafeDisableDeepCopy"
)

// newEncoder returns what encodes the entry's objects. It has stopped already if they are better held decoded.
func (e *entry) newEncoder() *compact.Encoder {
	encoder := compact.NewEncoder(e.example)
	detectsMutations, _ := strconv.ParseBool(os.Getenv("KUBE_CACHE_MUTATION_DETECTOR")) // client-go reads it so.
	switch kind := e.gvk.GroupKind(); {
	case wire.WantsStockDecoders():
		encoder.Stop("SAFEINFORMER_STOCK_DECODERS is set")
	case detectsMutations:
		encoder.Stop("KUBE_CACHE_MUTATION_DETECTOR is set, and it watches decoded objects")
	case kind == schema.GroupKind{Kind: "Secret"}:
		// That goes for its metadata too, where kubectl apply leaves the data in an annotation.
		encoder.Stop("encoded Secrets would share bytes, which could outlive a deleted one")
	case e.representation == typed && (kind == schema.GroupKind{Kind: "ConfigMap"} || kind == schema.GroupKind{Kind: "Node"}):
		encoder.Stop("this kind gains little, and would be slower to read")
	case layoutOf(e.set.Config()).disablesCopies(e.gvk, e.namespaced()):
		encoder.Stop(uncopiedByConfig)
	}
	return encoder
}

// disablesCopies reports whether UnsafeDisableDeepCopy applies to a kind in any namespace.
func (l *layout) disablesCopies(gvk schema.GroupVersionKind, namespaced bool) bool {
	namespaces := l.byKind[gvk].Namespaces
	if namespaces == nil {
		namespaces = l.options.DefaultNamespaces
	}
	for _, namespace := range namesOrAll(namespaces) {
		if config.Value(l.configFor(gvk, namespaced, namespace).UnsafeDisableDeepCopy) {
			return true
		}
	}
	return false
}
