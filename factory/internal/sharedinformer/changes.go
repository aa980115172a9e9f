package sharedinformer

import (
	"sync"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// changeLog has, by namespace, the version of the last change that the desired streams have read
// since a reload began. That includes what the store does not show yet, since a first sync may end
// during the reload. A proposed stream's list is from after that beginning, so it has caught up once
// it has that version. In a quiet namespace it need not wait at all.
type changeLog struct {
	mu     sync.Mutex
	latest map[string]string // "" stands for any namespace
	// everywhere is the version of the last change that may concern every namespace.
	everywhere string
}

// record takes a change in a namespace, or in all if that is "". It does nothing to a nil log.
func (l *changeLog) record(namespace, version string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if namespace == "" {
		l.everywhere = later(l.everywhere, version)
	}
	for _, where := range []string{namespace, ""} {
		l.latest[where] = later(l.latest[where], version)
	}
}

func (l *changeLog) latestIn(namespace string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return later(l.latest[namespace], l.everywhere)
}

// later returns the later of two versions, either of which may be "".
func later(a, b string) string {
	if b == "" || listwatch.Reached(a, b) {
		return a
	}
	return b
}
