package delivery

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/safeinformer/safeinformer/factory/internal/store"
)

// modelPush states the merging rule with no regard for speed.
func modelPush(queue []store.Delta, n store.Delta, bound int) []store.Delta {
	updates, last := 0, -1
	for i, waiting := range queue {
		if waiting.Type == store.Updated {
			updates++
		}
		if waiting.Key == n.Key {
			last = i
		}
	}
	if n.Type == store.Updated && bound >= 0 && updates >= bound && last >= 0 && !queue[last].Type.IsDelete() {
		queue[last].Object = n.Object
		return queue
	}
	return append(queue, n)
}

func TestBacklogFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := rapid.SampledFrom([]int{-1, 1, 3, 300}).Draw(t, "bound")
		var b backlog
		var model []store.Delta
		version := 0
		// Long bursts reach the point at which the queue is compacted.
		burst := rapid.SampledFrom([]int{1, 2, 5, 400})
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				keys := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "keys")
				verbs := rapid.SliceOfN(rapid.SampledFrom([]store.DeltaType{store.Updated, store.Updated, store.Added, store.Deleted, store.LeftScope}), 1, 4).Draw(t, "verbs")
				var deltas []store.Delta
				for i := range burst.Draw(t, "count") {
					version++
					n := store.Delta{Key: keys[i%len(keys)], Type: verbs[i%len(verbs)], Old: -version, Object: version}
					deltas, model = append(deltas, n), modelPush(model, n, bound)
				}
				for batch := range slices.Chunk(deltas, rapid.SampledFrom([]int{1, 3, burstBatch, 400}).Draw(t, "batch")) {
					b.pushAll(batch, bound)
				}
			},
			"pop": func(t *rapid.T) {
				for range burst.Draw(t, "count") {
					var got store.Delta
					ok := b.pop(&got)
					if ok != (len(model) > 0) || (ok && got != model[0]) {
						t.Fatalf("popped %v, %v from what should be %v", got, ok, model)
					}
					model = model[min(1, len(model)):]
				}
			},
			"": func(t *rapid.T) {
				if !slices.Equal(b.queue[b.head:], model) {
					t.Fatalf("got %v, want %v", b.queue[b.head:], model)
				}
			},
		})
	})
}

func TestBacklogOfAHandlerThatNeverCatchesUpStaysSmall(t *testing.T) {
	var b backlog
	for i := range 100_000 {
		b.push(store.Delta{Key: "a", Type: store.Updated, Object: i}, defaultBound)
		if i%2 == 1 {
			b.pop(new(store.Delta))
		}
	}
	if b.len() > defaultBound || cap(b.queue) > 4*defaultBound {
		t.Errorf("%d waiting, room for %d", b.len(), cap(b.queue))
	}
}

func TestBacklogsKeepTheirOrderThroughLargeBursts(t *testing.T) {
	var backlogs [2]backlog
	var pushed, popped [2]int
	for round, burst := range []int{300, 3000, 5000, 40_000, 100, 4096, 700, 700} {
		for i := range backlogs {
			b := &backlogs[i]
			for range burst {
				b.push(store.Delta{Type: store.Added, Object: [2]int{i, pushed[i]}}, defaultBound)
				pushed[i]++
			}
			for left := (round + i) % 2 * burst / 10; b.len() > left; popped[i]++ {
				var n store.Delta
				if b.pop(&n); n.Object != [2]int{i, popped[i]} {
					t.Fatalf("backlog %d gave %v, want number %d", i, n.Object, popped[i])
				}
			}
			if popped[i]+b.len() != pushed[i] {
				t.Fatalf("backlog %d gave %d and holds %d, of %d", i, popped[i], b.len(), pushed[i])
			}
			// Another backlog may get the buffer next, and it must keep no object alive.
			if spent := slices.Concat(b.queue[:b.head], b.queue[len(b.queue):cap(b.queue)]); slices.ContainsFunc(spent, func(n store.Delta) bool { return n.Object != nil }) {
				t.Fatalf("backlog %d still refers to an object that it gave out", i)
			}
		}
	}
}
