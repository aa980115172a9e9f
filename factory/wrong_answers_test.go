package factory_test

import (
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestARestoreIsFoundIfTheServerRefusesResourceVersionMatch(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		f.loseWrites(func() { f.server.Put("c", 1) })
		var refusals atomic.Int64
		f.refuseIf(apierrors.NewBadRequest("resourceVersionMatch is not supported"), func(r apitest.Request) bool {
			refused := r.Verb() == apitest.Metadata && r.Param("resourceVersionMatch") != ""
			if refused {
				refusals.Add(1)
			}
			return refused
		})
		f.server.EndWatches(apitest.ErrorEvent(etcdIsDown))
		time.Sleep(time.Hour)
		if f.expectLister("a=1", "b=1"); refusals.Load() > 10 {
			f.Errorf("%d lists were refused", refusals.Load())
		}
	})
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
