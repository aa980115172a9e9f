//go:build controllerruntime25

package controllerruntime_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
)

func TestAConsistentReadOfARefusedKindReturnsTheCauseAndHoldsUpNothing(t *testing.T) {
	readARefusedKind(t, &client.CacheOptions{EnableReadYourWritesConsistency: new(true)})
}

// This also pins the package by which the client's handler is known.
func TestReadYourWritesIsRefusedOverSeveralNamespaces(t *testing.T) {
	inGarden(t, func(g *garden) {
		consistent := func(c cache.Cache) client.Client {
			made, err := client.New(g.config(), client.Options{Scheme: g.scheme, Mapper: g.mapper,
				Cache: &client.CacheOptions{Reader: c, EnableReadYourWritesConsistency: new(true)}})
			must(g.T, err)
			return made
		}
		several, _ := g.running(cache.Options{DefaultNamespaces: inNamespaces("a", "b")})
		g.expectError(g.get(consistent(several), "a/one"), "EnableReadYourWritesConsistency")

		one, informers := g.running(cache.Options{DefaultNamespaces: inNamespaces("a")})
		must(g.T, g.get(consistent(one), "a/one"))
		g.expectError(informers.Reload(g.Context(), factory.WithNamespaces("a", "b")), "EnableReadYourWritesConsistency")

		options := g.options()
		options.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
		options.Cache.DefaultNamespaces = inNamespaces("a", "b")
		_, err := controllerruntime.NewManager(g.config(), options)
		g.expectError(err, "EnableReadYourWritesConsistency")
	})
}
