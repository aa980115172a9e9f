package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

const water = `{"spec":{"water":5}}`

func TestAnObjectDeletedWhileStoppedGivesOneDelete(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		g := newGarden(c)
		g.create("kept", "changed", "gone-0", "gone-1")
		g.sync()
		for i, elsewhere := range []bool{false, true} {
			g.stop()
			gone, fresh := fmt.Sprint("gone-", i), fmt.Sprint("fresh-", i)
			g.patch("changed", fmt.Sprintf(`{"spec":{"water":%d}}`, i+1))
			g.create(fresh)
			g.delete(gone)
			if elsewhere {
				g.writeElsewhere()
			}

			g.start()
			g.expectCurrent("")
			expect(c.T, "calls", g.takeCalls(), []string{"update changed", "add " + fresh, "delete " + gone})
			expect(c.T, "lists", count(g.wire.take(), "stream", "list"), 0)
		}
	})
}

func TestTheListerIsCurrentAfterEveryWait(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		g := newGarden(c, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "!hidden" }))
		g.sync()
		random := rand.New(rand.NewPCG(1, 2))
		exists := map[string]bool{}
		for round := range 60 {
			restart := round%2 == 0
			if restart {
				g.stop()
			}
			for range 1 + random.IntN(4) {
				name := fmt.Sprint("c", random.IntN(4))
				switch choice := random.IntN(5); {
				case choice == 0:
					g.writeElsewhere()
				case !exists[name]:
					g.create(name)
					exists[name] = true
				case choice == 1:
					g.patch(name, `{"metadata":{"labels":{"hidden":"yes"}}}`)
				case choice == 2:
					g.patch(name, fmt.Sprintf(`{"metadata":{"labels":null},"spec":{"water":%d}}`, round))
				default:
					g.delete(name)
					exists[name] = false
				}
			}
			if restart {
				g.start()
			} else {
				must(c.T, g.factory.WaitForFresh(c.ctx))
			}
			g.expectCurrent("!hidden")
		}
		expect(c.T, "lists", count(g.wire.take(), "stream", "list"), 0)
	})
}

func TestAnExpiredVersionRelistsAndGivesTheDifference(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		g := newGarden(c)
		g.create("changed", "gone", "kept", "reborn")
		g.sync()
		kept, err := g.lister.Get("kept")
		must(c.T, err)
		g.stop()
		g.patch("changed", water)
		g.delete("gone")
		g.delete("reborn")
		g.create("reborn")

		// Version 1 is from before the resource existed, so the server sends a real 410.
		var expired atomic.Bool
		g.wire.setParam("watch", "resourceVersion", func(old string) string {
			if expired.Swap(true) {
				return old
			}
			return "1"
		})
		g.start()
		g.expectCurrent("")
		calls := g.takeCalls()
		slices.Sort(calls[min(2, len(calls)):]) // A streamed list has no order.
		expect(c.T, "calls", calls, []string{"tombstone gone", "tombstone reborn", "add reborn", "update changed"})
		if now, err := g.lister.Get("kept"); err != nil || now != kept {
			c.Errorf("the unchanged object lost its pointer: %v", err)
		}
	})
}

func TestAServerThatRejectsStreamedListsIsPaged(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		// Version 0 would ignore the limit.
		g := newGarden(c, externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.Limit, o.ResourceVersion = 2, "" }))
		g.create("a", "b", "c", "d", "e")
		g.wire.setParam("stream", "resourceVersionMatch", func(string) string { return "Exact" })
		g.start()
		g.expectCurrent("")
		expect(c.T, "calls", g.takeCalls(), []string{"add a", "add b", "add c", "add d", "add e"})
		exchanges := g.wire.take()
		expect(c.T, "streams, pages and watches", []int{count(exchanges, "stream"), count(exchanges, "list"), count(exchanges, "watch")}, []int{1, 3, 1})
	})
}

func TestAListIsStreamedIfTheServerCan(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		streams, err := c.StreamsLists(c.ctx)
		must(c.T, err)
		c.Log("the server streams lists:", streams)
		g := newGarden(c)
		g.create("a")
		g.start()
		expect(c.T, "calls", g.takeCalls(), []string{"add a"})
		var verbs []string
		for _, e := range g.wire.take() {
			verbs = append(verbs, e.verb)
		}
		want := []string{"stream", "list", "watch"}
		if streams {
			want = []string{"stream"}
		}
		expect(c.T, "requests", verbs, want)
	})
}
