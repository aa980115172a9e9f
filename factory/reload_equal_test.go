package factory_test

import (
	"testing"
	"time"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/scheme"
)

func TestAnOptionWithTheValueInForceCostsNoRequest(t *testing.T) {
	registry, err := scheme.New(gardenv1.AddToScheme)
	must(t, err)
	for name, option := range map[string]factory.Option{
		"DropManagedFields":      factory.DropManagedFields(true),
		"WithScheme":             factory.WithScheme(registry),
		"ShareEqualParts":        factory.ShareEqualParts(true),
		"KeepFields":             factory.KeepFields("spec"),
		"WithNamespace":          externalversions.WithNamespace("desert"),
		"WithNamespaces":         factory.WithNamespaces("desert", "east"),
		"WithOptionalNamespaces": factory.WithOptionalNamespaces("desert"),
		"WithShard by UID":       factory.WithShard(0, 2, factory.ByUID),
		"WithShard by namespace": factory.WithShard(0, 2, factory.ByNamespace),
		"WithResync":             factory.WithResync(time.Hour),
		"WithBacklog":            factory.WithBacklog(5),
		"WithBackoff":            factory.WithBackoff(time.Second, time.Minute),
		"Optional":               factory.Optional(),
		"SetAsideBadObjects":     factory.SetAsideBadObjects(true),
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				f.sync()
				for _, again := range []factory.Option{option, factory.For(&gardenv1.Cactus{}, option), option} {
					f.reload(again)
					f.expectRequests()
				}
			}, option)
		})
	}
	t.Run("the defaults", func(t *testing.T) {
		bubble(t, func(f *fixture) {
			f.sync()
			defaults := []factory.Option{factory.DropManagedFields(false), factory.ShareEqualParts(false), factory.KeepFields(), factory.WithShard(0, 1, factory.ByUID)}
			f.reload(defaults...)
			f.reload(factory.For(&gardenv1.Cactus{}, defaults...))
			f.expectRequests()
		})
	})
}
