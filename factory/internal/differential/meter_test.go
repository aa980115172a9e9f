package differential

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// figures are what one episode cost.
type figures struct {
	// wrong says that a cache differed from the server at the end.
	wrong bool
	// stale is the longest time for which a handler was out of date on any one object.
	stale time.Duration
	// recovery is the part of that time which came after the fault was over.
	recovery time.Duration

	lists    int // full lists that the server began to send, streamed or paged
	refusals int // lists and watches that the server, not a proxy, answered with an error
	checks   int // requests of our own invention that reached the server; client-go makes none
	tokens   int // taken from the client's rate limiter
	reports  int // calls of the watch error handler
}

func (f figures) String() string {
	text := fmt.Sprintf("stale %v, recovery %v, %d lists, %d refusals, %d checks, %d tokens, %d reports",
		f.stale.Round(time.Millisecond), f.recovery.Round(time.Millisecond), f.lists, f.refusals, f.checks, f.tokens, f.reports)
	if f.wrong {
		text += ", WRONG CACHE"
	}
	return text
}

// meter gathers the figures of one library. It is also that library's event handler.
type meter struct {
	mu      sync.Mutex
	figures figures
	// written and handled have the water of each cactus, by name. It is never 0.
	written, handled map[string]int32
	// staleSince has the names on which those two differ.
	staleSince map[string]time.Time
	faultEnded time.Time // zero during a fault
}

func newMeter() *meter {
	return &meter{written: map[string]int32{}, handled: map[string]int32{}, staleSince: map[string]time.Time{}}
}

func (m *meter) count(add func(*figures)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	add(&m.figures)
}

// note sets a cactus's water in written or handled. A deleted one has none.
func (m *meter) note(view map[string]int32, name string, water int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	view[name] = water
	switch _, wasStale := m.staleSince[name]; {
	case m.written[name] == m.handled[name] && wasStale:
		m.endStalenessLocked(name)
	case m.written[name] != m.handled[name] && !wasStale:
		m.staleSince[name] = time.Now()
	}
}

func (m *meter) endStalenessLocked(name string) {
	stale := time.Since(m.staleSince[name])
	m.figures.stale = max(m.figures.stale, stale)
	if !m.faultEnded.IsZero() {
		m.figures.recovery = max(m.figures.recovery, min(stale, time.Since(m.faultEnded)))
	}
	delete(m.staleSince, name)
}

func (m *meter) endFault() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faultEnded = time.Now()
}

// take returns the figures of an episode, and begins the next.
func (m *meter) take() figures {
	m.mu.Lock()
	defer m.mu.Unlock()
	stillStale := map[string]time.Time{}
	for name := range m.staleSince {
		m.endStalenessLocked(name)
		stillStale[name] = time.Now()
	}
	taken := m.figures
	taken.wrong = len(stillStale) > 0
	m.figures, m.staleSince, m.faultEnded = figures{}, stillStale, time.Time{}
	return taken
}

func (m *meter) OnAdd(obj any, _ bool) {
	cactus := obj.(*gardenv1.Cactus)
	m.note(m.handled, apitest.NameOf(cactus), cactus.Spec.Water)
}

func (m *meter) OnUpdate(_, obj any) { m.OnAdd(obj, false) }

func (m *meter) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	m.note(m.handled, apitest.NameOf(obj.(*gardenv1.Cactus)), 0)
}

func (m *meter) onWatchError(context.Context, *cache.Reflector, error) {
	m.count(func(f *figures) { f.reports++ })
}

// isCheck reports whether a request is of our own invention: discovery, or a list of metadata.
func isCheck(r apitest.Request) bool {
	return r.Verb() == apitest.Metadata || !strings.HasSuffix(r.URL.Path, "/cacti")
}

// countingLimiter counts the tokens that are asked of a rate limiter.
type countingLimiter struct {
	flowcontrol.RateLimiter
	meter *meter
}

func (l countingLimiter) count() { l.meter.count(func(f *figures) { f.tokens++ }) }

func (l countingLimiter) Wait(ctx context.Context) error {
	l.count()
	return l.RateLimiter.Wait(ctx)
}

func (l countingLimiter) Accept() {
	l.count()
	l.RateLimiter.Accept()
}

func (l countingLimiter) TryAccept() bool {
	l.count()
	return l.RateLimiter.TryAccept()
}
