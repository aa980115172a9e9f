package controllerruntime_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// waterMeter is a handler that checks what it is told. The water of a cactus only ever rises.
type waterMeter struct {
	*garden
	mu    sync.Mutex
	water map[string]int32
	// mayGo has the highest water that each name had when it was deleted, or stopped matching a selector.
	mayGo map[string]int32
}

func (w *waterMeter) OnAdd(obj any, _ bool) { w.saw(obj.(*gardenv1.Cactus), false) }
func (w *waterMeter) OnUpdate(_, obj any)   { w.saw(obj.(*gardenv1.Cactus), false) }

func (w *waterMeter) OnDelete(obj any) {
	if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	w.saw(obj.(*gardenv1.Cactus), true)
}

func (w *waterMeter) saw(cactus *gardenv1.Cactus, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name := apitest.NameOf(cactus)
	if cactus.Spec.Water < w.water[name] {
		w.Errorf("%s went back from %d to %d", name, w.water[name], cactus.Spec.Water)
	}
	if deleted && cactus.Spec.Water > w.mayGo[name] {
		w.Errorf("%s=%d looked deleted", name, cactus.Spec.Water)
	}
	w.water[name] = cactus.Spec.Water
}

// retire notes that the cactus as it is now may be reported as deleted.
func (w *waterMeter) retire(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.server.Get(name); old != nil {
		w.mayGo[name] = old.Spec.Water
	}
}

type gardenStep struct{ op, name, choice int }

func TestOnDemandUnderRandomChanges(t *testing.T) {
	controllerruntime.SetRoomForUnread(t, 0, 0)
	names := []string{"a/one", "a/two", "b/one", "b/three"}
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) gardenStep {
		return gardenStep{rapid.IntRange(0, 13).Draw(t, "op"), rapid.IntRange(0, 3).Draw(t, "name"), rapid.IntRange(0, 5).Draw(t, "choice")}
	}), 60, 60)
	scope := func(choice int) cache.Options {
		options := cache.Options{SyncPeriod: new(time.Minute), DefaultLabelSelector: []labels.Selector{nil, odd, even}[choice%3]}
		if choice >= 3 {
			options.DefaultNamespaces = inNamespaces("a", "b")
		}
		return options
	}
	seeds := []int{112, 221, 297} // In these, a read or an expiry meets a watch that lags, or a reload does.
	for seed := range 60 {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.server.SetHabits(apitest.Habits{NoStreamedLists: seed%4 == 3, BookmarkEvery: time.Minute})
				options := scope(seed % 6)
				c, informers := g.onDemand(options)
				w := &waterMeter{garden: g, water: map[string]int32{}, mayGo: map[string]int32{}}
				g.handle(c, &gardenv1.Cactus{}, w)
				if objects, _ := representations(); seed%5 < 2 {
					g.handle(c, objects[1+seed%5], toolscache.ResourceEventHandlerFuncs{})
				}
				var others sync.WaitGroup
				water, everSelected := int32(2), options.DefaultLabelSelector != nil
				for _, step := range steps.Example(seed) {
					switch name := names[step.name]; step.op {
					case 0, 1, 2:
						water += 1 + int32(step.choice%2)
						if old := g.server.Get(name); everSelected && old != nil && old.Spec.Water%2 != water%2 {
							w.retire(name)
						}
						g.server.Put(name, water)
					case 3:
						w.retire(name)
						g.server.Delete(name)
					case 4, 5, 6:
						others.Go(func() {
							if err := g.get(c, name); err != nil && !apierrors.IsNotFound(err) {
								g.Errorf("a read of %s gave %v", name, err)
							}
						})
					case 7:
						g.server.Mute([][]string{{""}, {"a"}, {"b"}, nil, nil, nil}[step.choice]...)
					case 8:
						g.server.Disconnect()
					case 9:
						g.server.WriteElsewhere()
						g.server.Compact()
					case 10:
						everSelected = everSelected || step.choice%3 != 0
						others.Go(func() {
							if err := informers.Reload(g.Context(), controllerruntime.WithCacheOptions(scope(step.choice)), factory.Relist()); err != nil {
								g.Error(err)
							}
						})
					case 11:
						g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
							if (r.Param("fieldSelector") == "") == (step.choice%2 == 0) {
								time.Sleep(time.Duration(step.choice) * 100 * time.Millisecond)
							}
							return nil, nil
						})
					default:
						settle([]time.Duration{0, 0, 100 * time.Millisecond, time.Second, 10 * time.Second, 3 * time.Minute}[step.choice])
					}
				}
				g.server.Mute()
				others.Wait()
				must(g.T, informers.WaitForFresh(g.Context()))
				for _, name := range names {
					if want := g.server.Get(name); want == nil {
						g.expectNotFound(g.get(c, name))
					} else {
						g.expectWater(c, name, want.Spec.Water)
					}
				}
				settle(5 * time.Minute)
				if status := informers.InformerStatus(); g.server.OpenWatches() > len(status.Informers)*len(status.Informers[0].Streams) || !status.Ready {
					g.Errorf("at rest there are %d watches, and the status is\n%v", g.server.OpenWatches(), status)
				}
			})
		})
	}
}
