package sharedinformer

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/source"
)

func selecting(t *testing.T, labels, fields string) watchset.Target {
	t.Helper()
	tweak := func(options *metav1.ListOptions) { options.LabelSelector, options.FieldSelector = labels, fields }
	selection, err := config.Select(tweak)
	apitest.Must(t, err)
	return watchset.Target{Tweak: tweak, Selection: selection}
}

func TestEachStreamHasItsOwnSelectorsAndOneTakesTheOtherNamespaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, calls := apitest.New(), &apitest.Recorder{}
		for _, namespace := range []string{"a", "b", "c"} {
			server.Put(namespace+"/odd", 1)
			server.Put(namespace+"/even", 2)
		}
		sources := Connect(func(namespace string, _ config.ObjectOptions) (source.Source, error) {
			return source.FromTypedClient(server.Clientset().GardenV1().Cacti(namespace), source.TypedClientOptions{})
		})
		expectRequests := func(want ...string) {
			t.Helper()
			var got []string
			for _, r := range server.TakeRequests() {
				got = append(got, r.Namespace()+";"+r.Param("labelSelector")+";"+r.Param("fieldSelector"))
			}
			slices.Sort(got)
			apitest.Equal(t, "requests", slices.Compact(got), want...)
		}

		informer := New(Config{Example: &gardenv1.Cactus{}, Sources: sources})
		odd, even := selecting(t, "water=odd", ""), selecting(t, "water=even", "metadata.name!=x")
		informer.Adopt(Spec{Sources: sources, Scope: watchset.Scope{"": even, "a": odd}})
		_, err := informer.AddEventHandler(calls)
		apitest.Must(t, err)
		_, _ = informer.Start(run.NewHold(t.Context()), true) // With revive it gives no error.
		calls.Expect(t, "list b/even=2", "list c/even=2", "list a/odd=1")
		expectRequests(";water=even;metadata.name!=x,metadata.namespace!=a", "a;water=odd;")

		reload, err := informer.NewReload(Spec{Sources: sources, Scope: watchset.Scope{"": even, "a": odd, "b": odd}})
		apitest.Must(t, err)
		apitest.Must(t, reload.Prepare(t.Context(), NewBarrier(1, 0, time.Minute)))
		reload.Commit(nil).WaitUntilPublished()
		calls.Expect(t, "left b/even=2", "add b/odd=1")
		expectRequests(";water=even;metadata.name!=x,metadata.namespace!=a,metadata.namespace!=b", "b;water=odd;")
	})
}
