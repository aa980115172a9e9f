package differential

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"
)

func TestSweep(t *testing.T) {
	streams, _ := strconv.Atoi(os.Getenv("STREAMS"))
	type nf struct {
		n string
		f fault
	}
	var fs []nf
	for _, r := range anyRequest {
		fs = append(fs, nf{r.name + "|all", everything(r)}, nf{r.name + "|L", fault{lists: r}}, nf{r.name + "|LS", fault{lists: r, streamedLists: r}})
	}
	for _, r := range anyStream {
		fs = append(fs, nf{r.name + "|S", fault{streamedLists: r}}, nf{r.name + "|SW", fault{watches: r, streamedLists: r}})
	}
	for _, r := range anyWatch {
		fs = append(fs, nf{r.name + "|W", fault{watches: r}})
	}
	for _, f := range fs {
		t.Run("x", func(t *testing.T) {
			t.Parallel()
			for b := range breaks {
				for _, d := range []time.Duration{500 * time.Millisecond, 8 * time.Second, 40 * time.Second} {
					for h, habits := range servers {
						if streams > 1 && rand.IntN(25) != 0 {
							continue
						}
						e := steady(b, f.f, d)
						s := scenario{habits: habits, episodes: []episode{e}}
						th, ou := s.play(t, clientGo, streams), s.play(t, safeinformer, streams)
						for _, x := range e.judge(ou.episodes[1], th.episodes[1], streams) {
							fmt.Printf("X\t%s\t%s\t%v\t%s\t%s\t%v\t%v\n", f.n, b, d, h, x, th.episodes[1], ou.episodes[1])
						}
					}
				}
			}
		})
	}
}
