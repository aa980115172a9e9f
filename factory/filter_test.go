package factory_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/consistencydetector"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// thirsty keeps the cacti that have less than 5 of water, which no selector can name.
var thirsty = factory.WithFilter(func(obj metav1.Object) bool { return obj.(*gardenv1.Cactus).Spec.Water < 5 })

func TestWhatAFilterRejectsReachesNoTransformStoreOrHandler(t *testing.T) {
	for _, habits := range []apitest.Habits{{}, {NoStreamedLists: true}} {
		bubble(t, func(f *fixture) {
			f.server.SetHabits(habits)
			f.server.Put("b", 5)
			f.start()
			f.server.Put("c", 5)
			f.server.Delete("c")
			f.server.Put("b", 2)
			f.server.Put("a", 5)
			f.server.Delete("a")
			f.expectCalls("list a=11", "add b=12", "left a=11")
			f.expectLister("b=12")
		}, thirsty, externalversions.WithTransform(func(obj any) (any, error) {
			if obj.(*gardenv1.Cactus).Spec.Water >= 5 {
				t.Errorf("the transform got %v", obj)
			}
			obj.(*gardenv1.Cactus).Spec.Water += 10
			return obj, nil
		}))
	}
}

func TestARelistTellsWhatAFilterRejectsFromWhatWasDeleted(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("c", 1)
		f.sync()
		f.stop()
		f.server.Put("a", 5)
		f.server.Delete("b")
		f.server.Delete("c")
		f.server.Put("c", 5)
		f.server.Compact()
		f.start()
		f.expectCalls("left a=1", "tombstone b=1", "tombstone c=1")
		f.expectScope(map[string]bool{"desert/a": false, "desert/b": true, "desert/c": false})
	}, thirsty)
}

func TestAFilterIsProvedFreshResumedAndReloadedWithNoRelist(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("b", 5)
		f.sync()
		f.server.WriteElsewhere()
		f.waitForFresh()
		f.expectRequests(apitest.Metadata, apitest.Metadata)

		// Metadata cannot show that this one has come to match, so the proof needs its event.
		f.server.Allow(0)
		f.server.Put("b", 2)
		f.server.WriteElsewhere()
		fresh := background(f.waitForFresh)
		time.Sleep(2 * time.Second)
		if isClosed(fresh) {
			f.Error("the store counts as fresh without the change")
		}
		f.server.Allow(-1)
		<-fresh
		f.expectLister("a=1", "b=2")

		f.stop()
		f.server.Put("a", 5)
		f.start()
		f.reload(factory.WithResync(time.Hour))
		f.expectCalls("add b=2", "left a=1")
		if relists := f.status().Relists; relists != 0 {
			f.Errorf("there were %d relists", relists)
		}
	}, thirsty)
}

func TestTheConsistencyDetectorAppliesTheFilter(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	bubble(t, func(f *fixture) {
		// As for a built-in kind, the items of a list have no kind.
		rewrite(f.server, `[{"kind":"Cactus","apiVersion":"garden.example.com/v1",`, `[{`)
		f.server.Put("b", 5)
		f.start()
		f.expectLister("a=1")
		f.expectRequests(apitest.StreamedList, apitest.List)
	}, thirsty)
}

func TestAFilterDoesNotDeleteWhatATransformHasRenamed(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.server.Put("b", 5)
		f.sync()
		f.reload(thirsty)
		f.expectCalls("left x-b=5")
		f.server.Put("a", 5)
		f.expectCalls("left x-a=1")
		f.expectLister()
		f.expectScope(map[string]bool{"desert/x-a": false, "desert/x-b": false})
	}, externalversions.WithTransform(func(obj any) (any, error) {
		obj.(*gardenv1.Cactus).Name = "x-" + obj.(*gardenv1.Cactus).Name
		return obj, nil
	}))
}
