package sharedinformer

import (
	"cmp"
	"strings"
	"sync"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// changeLog has, by namespace, the version of the last change that handlers have been told
// of since a reload began. A proposed stream's list is from after that beginning, so it has
// caught up once it has that version. In a quiet namespace it need not wait at all.
type changeLog struct {
	mu     sync.Mutex
	latest map[string]string // "" stands for any namespace
}

// record does nothing to a nil log. namespace is that of the stream, and may be "".
func (l *changeLog) record(namespace string, deltas []store.Delta, version string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, delta := range deltas {
		inKey, _, _ := strings.Cut(delta.Key, "/")
		for _, where := range []string{cmp.Or(namespace, inKey), ""} {
			l.latest[where] = later(l.latest[where], version)
		}
	}
}

func (l *changeLog) latestIn(namespace string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest[namespace]
}

// later returns the later of two versions, either of which may be "".
func later(a, b string) string {
	if b == "" || listwatch.Reached(a, b) {
		return a
	}
	return b
}
