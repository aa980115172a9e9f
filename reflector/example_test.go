package reflector_test

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/reflector"
)

// table is the least that a Sink can be.
type table map[string]reflector.Item

func (t table) Get(key string) (reflector.Item, bool) { item, ok := t[key]; return item, ok }
func (t table) Keys() []string                        { return slices.Sorted(maps.Keys(t)) }
func (t table) Announce([]reflector.Event)            {}
func (t table) Bookmark(string)                       {}

func (t table) Replace(items []reflector.Item, _ string) {
	clear(t)
	for _, item := range items {
		t[item.Key] = item
	}
}

func (t table) Apply(event reflector.Event) {
	if event.Type == watch.Deleted {
		delete(t, event.Item.Key)
	} else {
		t[event.Item.Key] = event.Item
	}
}

func Example() {
	client := fake.NewSimpleClientset(&gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: "east"}})
	source, err := reflector.FromTypedClient(client.GardenV1().Greenhouses(), reflector.TypedClientOptions{})
	if err != nil {
		panic(err)
	}
	greenhouses := table{}
	r := reflector.New(greenhouses, reflector.Options{Example: &gardenv1.Greenhouse{}})

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		if err := r.WaitForFresh(ctx); err != nil {
			panic(err)
		}
	}()
	r.Run(ctx, source)
	fmt.Println(greenhouses.Keys())
	// Output: [east]
}
