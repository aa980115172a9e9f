package controllerruntime

import (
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
	if snapshot := b.kinds.registry.Snapshot(); snapshot != b.of {
		if b.of = snapshot; b.serving || b.scheme == nil {
			b.scheme = new(runtime.Scheme)
		}
		// One handler converts all kinds, with the scheme of the first webhook that was built.
		*b.scheme = *b.kinds.registry.Copy()
	}
	return b.scheme, nil
}

func (b *builderScheme) freeze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serving = true
}
