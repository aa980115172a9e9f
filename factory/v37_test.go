//go:build clientgo37

package factory_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestLeftScopeTakesEveryFormOfADelete(t *testing.T) {
	bubble(t, func(f *fixture) {
		var answers []bool
		_, err := cache.NewTypedSharedIndexInformer[*gardenv1.Cactus](f.factory.Garden().V1().Cacti().Informer()).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*gardenv1.Cactus]{
			DeleteFunc: func(deleted cache.DeletedObject[*gardenv1.Cactus]) {
				answers = append(answers, factory.LeftScope(deleted), factory.LeftScope(deleted.OptionalObj))
			},
		})
		must(f.T, err)
		f.sync()
		f.server.Delete("a")
		synctest.Wait()
		f.reload(factory.WithNamespaces("east"))
		synctest.Wait()
		answers = append(answers, factory.LeftScope(nil), factory.LeftScope((*gardenv1.Cactus)(nil)), factory.LeftScope("a"))
		apitest.Equal(f.T, "answers", []string{fmt.Sprint(answers)}, "[false false true true false false false]")
	})
}

func TestAWaitForAWriteWorksOnAStockInformerAndInATypedWrapper(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.useStock(asItIs)
		f.informer = cache.NewTypedSharedIndexInformer[*gardenv1.Cactus](f.factory.Garden().V1().Cacti().Informer())
		f.sync()
		must(f.T, f.beginWait(informer.WaitForWrite, f.write("a", 2)).end())
		f.expectLister("a=2", "b=1")
		f.expectScope(map[string]bool{"desert/none": true})
		f.expectRequests()
	})
}
