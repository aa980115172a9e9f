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
	// relisted is the version of the last list of all namespaces.
	relisted string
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

// recordList is record for a list. That counts as a change wherever it reaches, even with no
// delta: it may have passed over an object that came and went, and that a proposed stream has.
func (l *changeLog) recordList(namespace, version string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if namespace == "" {
		l.relisted = later(l.relisted, version)
	}
	for _, where := range []string{namespace, ""} {
		l.latest[where] = later(l.latest[where], version)
	}
}

func (l *changeLog) latestIn(namespace string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return later(l.latest[namespace], l.relisted)
}

// later returns the later of two versions, either of which may be "".
func later(a, b string) string {
	if b == "" || listwatch.Reached(a, b) {
		return a
	}
	return b
}
