package dynamic_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata/metadatainformer"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAFactoryNeedsNoAdapterBeforeV38(t *testing.T) {
	for _, upstream := range []reflect.Type{
		reflect.TypeFor[dynamicinformer.DynamicSharedInformerFactory](), reflect.TypeFor[metadatainformer.SharedInformerFactory](),
	} {
		if assignable := reflect.TypeFor[dynamic.Factory]().AssignableTo(upstream); assignable == apitest.SinceV38() {
			t.Errorf("a Factory is assignable to %v: %t", upstream, assignable)
		}
	}
}

func TestAnAdapterSaysWhatHasSynced(t *testing.T) {
	type result struct {
		Err    error
		Synced map[schema.GroupVersionResource]bool
	}
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		server.Uninstall()
		f, err := dynamic.NewDynamicForConfig(server.Config(), 0)
		must(t, err)
		adapted := dynamic.Adapter[result]{Factory: f}
		t.Cleanup(adapted.Shutdown)
		adapted.ForResource(cacti)
		adapted.ForResource(greenhouses)
		adapted.StartWithContext(t.Context())

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got := adapted.WaitForCacheSyncWithContext(ctx)
		if len(got.Synced) != 2 || got.Synced[cacti] || !got.Synced[greenhouses] ||
			!errors.Is(got.Err, context.DeadlineExceeded) || !strings.Contains(got.Err.Error(), "cacti") {
			t.Errorf("while cacti are missing, got %+v", got)
		}
		server.Install()
		if got := adapted.WaitForCacheSyncWithContext(t.Context()); got.Err != nil || !got.Synced[cacti] {
			t.Errorf("once they are installed, got %+v", got)
		}
	})
}

func TestAShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := dynamic.NewDynamicForConfig(newServer().Config(), 0, dynamic.WithShardSelector(apitest.ShardOf("namespace", "east")))
		must(t, err)
		informer := f.ForResource(cacti)
		start(t, f)
		expectNames(t, informer, "east/b")
	})
}
