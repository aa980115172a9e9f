package shared

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// modelPush states the merging rule with no regard for speed.
func modelPush(queue []notification, n notification, bound int) []notification {
	updates, last := 0, -1
	for i, waiting := range queue {
		if waiting.verb == updated {
			updates++
		}
		if waiting.key == n.key {
			last = i
		}
	}
	if n.verb == updated && bound >= 0 && updates >= bound && last >= 0 && queue[last].verb != deleted {
		queue[last].object = n.object
		return queue
	}
	return append(queue, n)
}

func TestBacklogFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := rapid.SampledFrom([]int{-1, 1, 3, 300}).Draw(t, "bound")
		var b backlog
		var model []notification
		version := 0
		// Long bursts reach the point at which the queue is compacted.
		burst := rapid.SampledFrom([]int{1, 2, 5, 400})
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				keys := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3).Draw(t, "keys")
				verbs := rapid.SliceOfN(rapid.SampledFrom([]verb{updated, updated, added, deleted}), 1, 4).Draw(t, "verbs")
				for i := range burst.Draw(t, "count") {
					version++
					n := notification{key: keys[i%len(keys)], verb: verbs[i%len(verbs)], old: -version, object: version}
					b.push(n, bound)
					model = modelPush(model, n, bound)
				}
			},
			"pop": func(t *rapid.T) {
				for range burst.Draw(t, "count") {
					got, ok := b.pop()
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
		b.push(notification{key: "a", verb: updated, object: i}, DefaultBacklog)
		if i%2 == 1 {
			b.pop()
		}
	}
	if b.len() > DefaultBacklog || cap(b.queue) > 4*DefaultBacklog {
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
				b.push(notification{verb: added, object: [2]int{i, pushed[i]}}, DefaultBacklog)
				pushed[i]++
			}
			for left := (round + i) % 2 * burst / 10; b.len() > left; popped[i]++ {
				if n, _ := b.pop(); n.object != [2]int{i, popped[i]} {
					t.Fatalf("backlog %d gave %v, want number %d", i, n.object, popped[i])
				}
			}
			if popped[i]+b.len() != pushed[i] {
				t.Fatalf("backlog %d gave %d and holds %d, of %d", i, popped[i], b.len(), pushed[i])
			}
			// Another backlog may get the buffer next, and it must keep no object alive.
			if spent := slices.Concat(b.queue[:b.head], b.queue[len(b.queue):cap(b.queue)]); slices.ContainsFunc(spent, func(n notification) bool { return n.object != nil }) {
				t.Fatalf("backlog %d still refers to an object that it gave out", i)
			}
		}
	}
}
