package factory_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func isOdd(obj metav1.Object) bool  { return obj.GetLabels()["water"] == "odd" }
func isEven(obj metav1.Object) bool { return !isOdd(obj) }

func TestEveryFactoryTakesOptionalNamespaces(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		c.put("east/a", 1)
		c.put("north/a", 1)
		c.put("west/a", 1)
		c.revoked.Store(new("west"))
		r := c.run(factory.WithOptionalNamespaces("east", "west"))
		must(c.T, r.factory.WaitForFresh(within(c.T, time.Second)))
		r.expectKeys("east/a")
		expectScope(c.T, r.informer, map[string]bool{"east/a": true, "east/none": true, "north/a": false, "west/a": false})

		c.revoked.Store(nil)
		time.Sleep(time.Minute)
		r.expectKeys("east/a", "west/a")

		r.reload(factory.WithOptionalNamespaces())
		r.expectKeys()
		r.expectDeletes("left east/a", "left west/a")
		expectScope(c.T, r.informer, map[string]bool{"east/a": false})

		c.revoked.Store(new("west"))
		r.reload(factory.WithOptionalNamespaces("north", "west"))
		r.expectKeys("north/a")
	})
}

func TestEveryFactoryFollowsNamespaces(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		c.put("east/a", 1)
		c.put("west/a", 1)
		r, namespaces := c.run(factory.WithOptionalNamespaces("west")), newNamespaces(c.T, "east")
		namespaces.run(c.T)
		follow(c.T, namespaces, r.factory)
		synctest.Wait()
		if c.insideFor {
			r.expectKeys("west/a") // What names a kind outranks what is followed.
			return
		}
		r.expectKeys("east/a")
		namespaces.label("east", false)
		time.Sleep(time.Second)
		r.expectDeletes("left west/a", "left east/a")
	})
}

func TestEveryFactoryReloadsInAGroup(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		c.put("east/a", 1)
		c.put("west/a", 1)
		one, other := c.run(factory.WithNamespaces("east")), c.run(factory.WithNamespaces("east"))
		must(c.T, factory.Group(one.factory, other.factory).Reload(within(c.T, time.Second), c.place(factory.WithNamespaces("west"))))
		for _, r := range []*replica{one, other} {
			r.expectKeys("west/a")
			r.expectDeletes("left east/a")
		}
	})
}

func TestEveryFactoryTakesAFilter(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		c.put("east/a", 1)
		c.put("east/b", 2)
		c.put("east/c", 1)
		r := c.run(factory.WithFilter(isOdd))
		r.expectKeys("east/a", "east/c")

		c.put("east/a", 2)
		c.delete("east/c")
		c.put("east/d", 2)
		c.put("east/b", 1)
		r.expectDeletes("left east/a", "deleted east/c")
		r.expectKeys("east/b")
		expectScope(c.T, r.informer, map[string]bool{"east/a": false, "east/b": true, "east/c": true, "east/d": false})

		r.reload(factory.WithFilter(isEven))
		r.expectKeys("east/a", "east/d")
		r.expectDeletes("left east/b")
		expectScope(c.T, r.informer, map[string]bool{"east/a": true, "east/b": false})
	})
}

func TestEveryFactoryHoldsEachObjectInOneShard(t *testing.T) {
	for _, by := range []factory.ShardKey{factory.ByUID, factory.ByNamespace} {
		t.Run(string(by), func(t *testing.T) {
			inEveryFlavor(t, func(c *cluster) {
				var all []string
				put := func(name string) {
					for n := range 12 {
						all = append(all, fmt.Sprintf("tenant-%03d/%s", n, name))
						c.put(all[len(all)-1], 1)
					}
					slices.Sort(all)
				}
				var replicas []*replica
				expectPartition := func() {
					c.Helper()
					synctest.Wait()
					var held []string
					for index, r := range replicas {
						if held = append(held, keysOf(r.informer)...); len(keysOf(r.informer)) == 0 {
							c.Errorf("shard %d of %d is empty", index, len(replicas))
						}
					}
					apitest.Equal(c.T, "the keys of all shards", slices.Sorted(slices.Values(held)), all...)
				}
				put("listed")
				for index := range 3 {
					replicas = append(replicas, c.run(factory.WithShard(index, 3, by)))
				}
				put("watched")
				expectPartition()

				for index, r := range replicas {
					before := keysOf(r.informer)
					r.reload(factory.WithShard(index, 4, by))
					var left []string
					for _, key := range before {
						stays := slices.Contains(keysOf(r.informer), key)
						if expectScope(c.T, r.informer, map[string]bool{key: stays}); !stays {
							left = append(left, "left "+key)
						}
					}
					r.expectDeletes(left...)
				}
				replicas = append(replicas, c.run(factory.WithShard(3, 4, by)))
				expectPartition()
			})
		})
	}
}

func TestEveryFactoryShowsAWriteAfterItsWait(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		r, ctx := c.run(factory.WithOptionalNamespaces("east", "west")), within(c.T, 500*time.Millisecond)
		var written metav1.Object
		for water := range int32(4) {
			written = c.put("east/a", water)
			must(c.T, informer.WaitForWrite(ctx, r.informer, written))
			if stored, found, _ := r.informer.GetStore().GetByKey("east/a"); !found || isOdd(stored.(metav1.Object)) != isOdd(written) {
				c.Errorf("after write %d the store has %v", water, stored)
			}
		}
		c.delete("east/a")
		must(c.T, informer.WaitForDelete(ctx, r.informer, written))
		r.expectKeys()
		expectError(c.T, informer.WaitForWrite(ctx, r.informer, c.put("north/a", 1)), "north/a", "its namespace is not read")
	})
}

func TestEveryFactoryRefusesABadScopeByName(t *testing.T) {
	inEveryFlavor(t, func(c *cluster) {
		c.put("east/a", 1)
		c.put("west/a", 1)
		r := c.run(factory.WithNamespaces("east"))
		c.server.TakeRequests()
		for _, bad := range []struct {
			option    factory.Option
			name, why string
		}{
			{factory.WithShard(3, 3, factory.ByUID), "WithShard", "the index 3 and the count 3"},
			{factory.WithShard(-1, 3, factory.ByNamespace), "WithShard", "the index -1"},
			{factory.WithShard(0, 0, factory.ByUID), "WithShard", "the count 0"},
			{factory.WithShard(0, 1, "Name"), "WithShard", `the key "Name"`},
			{factory.WithFilter(nil), "WithFilter", "the filter is nil"},
			{factory.WithOptionalNamespaces(""), "WithOptionalNamespaces", `"" is not a namespace`},
			{factory.WithOptionalNamespaces("west", "a/b"), "WithOptionalNamespaces", `"a/b" is not a namespace`},
			{factory.WithOptionalNamespaces(), "WithOptionalNamespaces", "contradicts WithNamespaces"},
		} {
			options := []factory.Option{c.place(factory.WithNamespaces("west")), c.place(bad.option)}
			expectError(c.T, r.factory.Reload(within(c.T, time.Second), options...), "bad option "+bad.name, bad.why)

			built, _ := c.build(options...)
			built.StartWithContext(c.Context())
			expectError(c.T, built.WaitForFresh(within(c.T, time.Second)), "bad option "+bad.name, bad.why)
		}
		r.reload(factory.WithResync(0)) // It would apply whatever a refused reload had left behind.
		r.expectDeletes()
		r.expectKeys("east/a")
		apitest.Equal(c.T, "requests", apitest.Verbs(c.server.TakeRequests()))
	})
}
