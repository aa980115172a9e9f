package factory_test

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/consistencydetector"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/source"
)

// withoutKind makes the items of a list like those of a built-in kind.
func withoutKind(obj any) (any, error) {
	obj.(*gardenv1.Cactus).TypeMeta = metav1.TypeMeta{}
	return obj, nil
}

func TestTheConsistencyDetectorEditsNoSharedPart(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	bubble(t, func(f *fixture) {
		f.start()
		f.expectRequests(apitest.StreamedList, apitest.List)
		f.server.Put("a", 3)
		if got := f.cached("a").Labels["water"]; got != "odd!" {
			f.Errorf("the label is %q", got)
		}
	}, factory.ShareEqualParts(true), externalversions.WithTransform(func(obj any) (any, error) {
		obj.(*gardenv1.Cactus).Labels["water"] += "!"
		return withoutKind(obj)
	}))
}

func TestTheConsistencyDetectorComparesObjectsAsTheyAreStored(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	for name, tc := range map[string]struct {
		keep     []string
		complete func(runtime.Object)
	}{
		"trimmed":   {keep: []string{"spec.water"}},
		"completed": {complete: func(obj runtime.Object) { obj.(*gardenv1.Cactus).Generation = 7 }},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				cacti := f.server.Clientset().GardenV1().Cacti(apitest.Namespace)
				src := source.FromListerWatcher(&cache.ListWatch{
					ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
						return cacti.List(ctx, options)
					},
					WatchFuncWithContext: cacti.Watch,
				})
				f.factory = externalversions.NewSharedInformerFactoryWithOptions(f.server.Clientset(), 0,
					factory.KeepFields(tc.keep...), externalversions.WithTransform(withoutKind))
				f.Cleanup(f.factory.Shutdown)
				f.factory.InformerFor(&gardenv1.Cactus{}, func(versioned.Interface, time.Duration) cache.SharedIndexInformer {
					return sharedinformer.New(sharedinformer.Config{
						Example: &gardenv1.Cactus{}, Complete: tc.complete, FixedScope: true,
						Sources: sharedinformer.Connect(func(string, config.ObjectOptions) (source.Source, error) { return src, nil }),
					})
				})
				f.start()
				f.expectRequests(apitest.StreamedList, apitest.List)
			})
		})
	}
}
