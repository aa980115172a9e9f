package reflector_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clienttesting "k8s.io/client-go/testing"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/reflector"
)

func TestMain(m *testing.M) {
	utilruntime.ErrorHandlers = nil // They pace themselves by the real clock, which a bubble lacks.
	goleak.VerifyTestMain(m)
}

func greenhouse(name string) *gardenv1.Greenhouse {
	return &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}}
}

func sourceOf(t *testing.T, client *fake.Clientset) reflector.Source {
	t.Helper()
	source, err := reflector.FromTypedClient(client.GardenV1().Greenhouses(), reflector.TypedClientOptions{NoWatchList: true})
	if err != nil {
		t.Fatal(err)
	}
	return source
}

// runDuring runs r until the bubble is idle, calls during, and stops once it is idle again.
func runDuring(t *testing.T, r *reflector.Reflector, source reflector.Source, during func()) {
	ctx, stop := context.WithCancel(t.Context())
	defer synctest.Wait()
	defer stop()
	go r.Run(ctx, source)
	synctest.Wait()
	during()
	synctest.Wait()
}

func TestASinkGetsListsAndEventsThroughTheOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, sink := fake.NewSimpleClientset(greenhouse("east")), table{}
		var last reflector.Status
		r := reflector.New(sink, reflector.Options{
			OnStatus: func(_ context.Context, status reflector.Status) { last = status },
			Transform: func(obj any) (any, error) {
				obj.(*gardenv1.Greenhouse).Labels = map[string]string{"glazed": "true"}
				return obj, nil
			},
		})
		runDuring(t, r, sourceOf(t, client), func() {
			if err := client.Tracker().Add(greenhouse("west")); err != nil {
				t.Fatal(err)
			}
		})
		if got := sink.Keys(); !slices.Equal(got, []string{"east", "west"}) || !last.Watching {
			t.Fatalf("the sink has %q, and the status was %+v", got, last)
		}

		if labels := sink["west"].Object.(*gardenv1.Greenhouse).Labels; labels["glazed"] != "true" {
			t.Errorf("the transform left the labels %v", labels)
		}

		before := sink["east"]
		runDuring(t, r, sourceOf(t, client), func() {})
		if after := sink["east"]; !after.Unchanged || after.Object != before.Object || after.Stamp.Version != "1" {
			t.Errorf("a relist turned %+v into %+v", before, after)
		}
	})
}

func TestAFailureIsAnErrorOfThisPackage(t *testing.T) {
	client := fake.NewSimpleClientset()
	client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewUnauthorized("who are you")
	})
	var err error
	synctest.Test(t, func(t *testing.T) {
		r := reflector.New(table{}, reflector.Options{Description: "greenhouses", OnError: func(_ context.Context, failure error) { err = failure }})
		runDuring(t, r, sourceOf(t, client), func() {})
	})
	if failure, ok := errors.AsType[*reflector.Error](err); !ok || failure.Verb != "list" || failure.Resource != "greenhouses" || !apierrors.IsUnauthorized(err) {
		t.Errorf("got %#v", err)
	}
}
