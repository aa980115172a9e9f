package delivery

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// addLog is a handler that notes the name of each add.
type addLog struct {
	cache.ResourceEventHandlerFuncs
	mu    sync.Mutex
	names []string
}

func (l *addLog) OnAdd(obj any, initial bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !initial {
		l.names = append(l.names, obj.(metav1.Object).GetName())
	}
}

func (l *addLog) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.names)
}

func TestABurstReachesEachHandlerWhereverItStalls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			p := NewPublisher(store.New(cache.SharedIndexInformerOptions{}, nil), "", nil)
			var current *run.Run
			start := func() {
				current = run.Start("", func() {}, run.NewHold(context.Background()))
				p.Start(current)
			}
			stop := func() {
				current.Cancel(nil)
				current.Wait()
			}
			start()
			defer stop()

			var published []string
			addedAt := map[*addLog]int{}
			expectAll := func(t *rapid.T) {
				synctest.Wait()
				for handler, at := range addedAt {
					if got := handler.read(); !slices.Equal(got, published[at:]) {
						t.Fatalf("a handler got %q, want %q", got, published[at:])
					}
				}
			}
			nothing := func([]store.Delta) []store.Delta { return nil }
			t.Repeat(map[string]func(*rapid.T){
				"burst": func(t *rapid.T) {
					for range rapid.SampledFrom([]int{1, 2, 5, burstBatch + 2}).Draw(t, "length") {
						name := strconv.Itoa(len(published))
						published = append(published, name)
						p.Publish(true, func(deltas []store.Delta) []store.Delta {
							return append(deltas, store.Delta{Key: name, Object: &metav1.ObjectMeta{Name: name}})
						})
					}
				},
				"an event with no delta": func(*rapid.T) { p.Publish(true, nothing) },
				"a short pause":          func(*rapid.T) { time.Sleep(burstDelay / 3) },
				"a stall":                func(t *rapid.T) { time.Sleep(burstDelay); expectAll(t) },
				"the end":                func(t *rapid.T) { p.Publish(false, nothing); expectAll(t) },
				"restart":                func(*rapid.T) { stop(); start() },
				"add a handler": func(t *rapid.T) {
					handler := &addLog{}
					addedAt[handler] = len(published)
					if _, err := p.Add(handler, "", cache.HandlerOptions{}); err != nil {
						t.Fatal(err)
					}
				},
			})
		})
	})
}

func TestTheStatusCountsWhatABurstHasGathered(t *testing.T) {
	p := NewPublisher(store.New(cache.SharedIndexInformerOptions{}, nil), "", nil)
	r, err := p.Add(&addLog{}, "", cache.HandlerOptions{})
	for range 5 {
		p.Publish(true, func(deltas []store.Delta) []store.Delta { return append(deltas, store.Delta{}) })
	}
	if waiting := r.Waiting(); waiting != 5 || err != nil {
		t.Errorf("%d calls are waiting, want 5; error: %v", waiting, err)
	}
}
