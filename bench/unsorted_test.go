package bench

import (
	"fmt"
	"testing"

	"github.com/safeinformer/safeinformer/factory"
)

// mostGrowth is how many times more CPU an object may take in a list that is ten times as long.
const mostGrowth = 1.3

// BenchmarkUnsortedScale is the first sync of Pods that are listed in random order, as before
// Kubernetes 1.32, at two sizes. It fails if our CPU time for each Pod is above client-go's,
// or grows by more than mostGrowth.
func BenchmarkUnsortedScale(b *testing.B) {
	if !*scale {
		b.Skip("it runs only with -scale")
	}
	// Each side's least figure counts, since a busy machine only ever adds to it.
	type side struct {
		size int
		name string
	}
	least := map[side]float64{}
	sizes := []int{objects, 10 * objects}
	settings := []setting{with("shuffled"), with("shuffled+share", factory.ShareEqualParts(true))}
	for _, size := range sizes {
		b.Run(fmt.Sprintf("objects=%d", size), func(b *testing.B) {
			s := newServer(b, shuffledPods, size, false)
			run := func(work setting, i impl, name string) {
				b.Run("work="+work.name+"/impl="+string(i), func(b *testing.B) {
					if cpu, key := firstSync(b, s, i, work.options...), (side{size, name}); least[key] == 0 || cpu < least[key] {
						least[key] = cpu
					}
				})
			}
			run(settings[0], stock, string(stock))
			for _, work := range settings {
				run(work, safe, work.name)
			}
		})
	}
	// A figure is 0 if -bench left it out.
	for _, work := range settings {
		if small, large := least[side{sizes[0], work.name}], least[side{sizes[1], work.name}]; small > 0 && large > mostGrowth*small {
			b.Errorf("%s: a Pod takes %.0f ns among %d, and %.0f ns among %d", work.name, small, sizes[0], large, sizes[1])
		}
		for _, size := range sizes {
			if ours, theirs := least[side{size, work.name}], least[side{size, string(stock)}]; theirs > 0 && ours > theirs {
				b.Errorf("%s: among %d, a Pod takes us %.0f ns and client-go %.0f ns", work.name, size, ours, theirs)
			}
		}
	}
}
