package factory_test

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func (f *fixture) cached(name string) *gardenv1.Cactus {
	f.Helper()
	synctest.Wait()
	cactus, err := f.lister.Cacti(apitest.Namespace).Get(name)
	must(f.T, err)
	return cactus
}

func (f *fixture) expectSharedLabels(want bool) {
	f.Helper()
	if got := reflect.ValueOf(f.cached("a").Labels).Pointer() == reflect.ValueOf(f.cached("b").Labels).Pointer(); got != want {
		f.Errorf("the labels are shared: %t", got)
	}
}

func TestPartsAreSharedOnlyByOption(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.expectSharedLabels(false)
		f.server.Put("a", 3)
		f.server.Put("b", 3)
		f.expectSharedLabels(false)

		f.calls.Take()
		f.reload(factory.ShareEqualParts(true))
		f.expectSharedLabels(true)
		f.calls.Expect(f.T)
		f.server.Put("a", 5)
		f.expectSharedLabels(true)
		f.server.TakeRequests()
		f.reload(factory.ShareEqualParts(true))
		f.expectRequests()

		f.reload(factory.For(&gardenv1.Cactus{}, factory.ShareEqualParts(false)))
		f.expectSharedLabels(false)
	})
}

func TestATransformEditsAnObjectOfItsOwn(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("c", 1)
		f.sync()
		f.expectSharedLabels(true)
		if a, c := f.cached("a").Labels, f.cached("c").Labels; a["edited"] != "" || c["edited"] != "yes" {
			f.Errorf("the labels are %v and %v", a, c)
		}
	}, factory.ShareEqualParts(true), externalversions.WithTransform(func(obj any) (any, error) {
		if cactus := obj.(*gardenv1.Cactus); cactus.Name == "c" {
			cactus.Labels["edited"] = "yes"
		}
		return obj, nil
	}))
}

// client-go reads the variable as the process starts.
func TestTheMutationDetectorSeesAnEditOfASharedPart(t *testing.T) {
	if os.Getenv("KUBE_CACHE_MUTATION_DETECTOR") == "true" {
		bubble(t, func(f *fixture) {
			f.sync()
			shared := f.cached("a").Labels
			f.server.Delete("a")
			time.Sleep(time.Hour) // The detector has let go of a by now.
			f.server.Put("b", 3)
			time.Sleep(1500 * time.Millisecond)
			shared["water"] = "edited"
			time.Sleep(time.Minute)
		}, factory.ShareEqualParts(true))
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "KUBE_CACHE_MUTATION_DETECTOR=true")
	if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), "cache *v1.Cactus modified") {
		t.Errorf("the child ended with %v:\n%s", err, output)
	}
}

func TestKeepFieldsCanBeReloaded(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.start()
		apitest.Equal(f.T, "requests", apitest.Verbs(f.server.TakeRequests()), apitest.StreamedList)
		if a := f.cached("a"); a.Spec.Water != 0 || a.Labels["water"] != "odd" || a.UID == "" || a.ResourceVersion == "" {
			f.Errorf("the cactus is %+v", a)
		}
		f.calls.Take()
		f.reload(factory.KeepFields("metadata.labels", "metadata.labels"))
		f.expectRequests()
		expectError(f.T, f.factory.Reload(f.Context(), factory.KeepFields("spec.Water")), `there is no field "spec.Water"`)
		expectError(f.T, f.factory.Reload(f.Context(), factory.KeepFields("spec..water")), `"spec..water" is not a path`)
		f.expectRequests()

		f.reload(factory.KeepFields())
		f.expectLister("a=1", "b=1")
		f.expectCalls("update a=0>1", "update b=0>1")
	}, factory.KeepFields("metadata.labels"))
}

func TestAPathThatTheTypeLacksFailsTheSync(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).AsError(), `KeepFields: there is no field "spec.nodeName"`)
		f.expectRequests()
	}, factory.KeepFields("spec.nodeName"))
}

func TestKeepFieldsOnAFake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := &gardenv1.Cactus{
			ObjectMeta: metav1.ObjectMeta{Namespace: apitest.Namespace, Labels: map[string]string{"a": "b"}},
			Spec:       gardenv1.CactusSpec{Water: 1, Greenhouse: "north"},
		}
		client := fake.NewSimpleClientset()
		create := func(name string) {
			whole.Name = name
			_, err := client.GardenV1().Cacti(apitest.Namespace).Create(t.Context(), whole, metav1.CreateOptions{})
			must(t, err)
		}
		f := newFixture(t, client, factory.KeepFields("spec.water"), factory.ShareEqualParts(true))
		create("a")
		f.sync()
		create("b")
		for _, name := range []string{"a", "b"} {
			if got := f.cached(name); got.Spec != (gardenv1.CactusSpec{Water: 1}) || got.Labels != nil {
				t.Errorf("the cactus is %+v", got)
			}
		}
	})
}

func TestKeepFieldsOfUnstructuredObjects(t *testing.T) {
	bubble(t, func(f *fixture) {
		informers, err := dynamic.NewDynamicForConfig(f.server.Config(), 0, factory.KeepFields("spec.water"), factory.ShareEqualParts(true))
		must(f.T, err)
		lister := informers.ForResource(gardenv1.SchemeGroupVersion.WithResource("cacti")).Lister()
		informers.StartWithContext(f.Context())
		must(f.T, informers.WaitForCacheSyncWithContext(f.Context()))
		cacti, err := lister.List(labels.Everything())
		must(f.T, err)
		for _, cactus := range cacti {
			if got := cactus.(*unstructured.Unstructured); fmt.Sprint(got.GetKind(), got.GetLabels(), got.Object["spec"], len(got.Object)) != "Cactusmap[] map[water:1] 4" {
				f.Errorf("the cactus is %v", got)
			}
		}
		if len(cacti) != 2 {
			f.Errorf("%d cacti", len(cacti))
		}
		must(f.T, informers.Stop(f.Context()))
	})
}
