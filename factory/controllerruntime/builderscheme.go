package controllerruntime

import (
	"reflect"
	goruntime "runtime"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/scheme"
)

// builderScheme is what GetScheme gives controller-runtime's builders. The webhooks that they build
// keep it, and read it for each request, so it must not be the one that the program writes to.
type builderScheme struct {
	kinds *kinds

	mu sync.Mutex
	// serving says that a webhook may be reading the scheme, which is then replaced and not updated.
	serving bool
	of      *scheme.Snapshot
	scheme  *runtime.Scheme
}

// calledByBuilder reports whether the caller's caller is in controller-runtime's builder package.
func calledByBuilder() bool {
	var caller [1]uintptr
	frame, _ := goruntime.CallersFrames(caller[:goruntime.Callers(3, caller[:])]).Next()
	return strings.HasPrefix(frame.Function, "sigs.k8s.io/controller-runtime/pkg/builder.")
}

func (b *builderScheme) get() (*runtime.Scheme, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.kinds.copyAll(); err != nil {
		return nil, err
	}
	if b.kinds.registry.Snapshot() != b.of {
		if b.serving || b.scheme == nil {
			b.scheme = new(runtime.Scheme)
		}
		b.update()
	}
	return b.scheme, nil
}

// update writes in place, since one handler converts all kinds with the scheme of the first webhook
// that was built. It starts from the program's scheme, whose later functions the registry lacks.
func (b *builderScheme) update() {
	b.of = b.kinds.registry.Snapshot()
	*b.scheme = *scheme.From(b.kinds.program).Copy()
	for gvk, t := range b.kinds.current().AllKnownTypes() {
		if !b.scheme.Recognizes(gvk) {
			b.scheme.AddKnownTypeWithName(gvk, reflect.New(t).Interface().(runtime.Object))
		}
	}
}

// freeze gives the webhooks that have been built all that is registered by now.
func (b *builderScheme) freeze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.scheme != nil {
		b.update()
	}
	b.serving = true
}
