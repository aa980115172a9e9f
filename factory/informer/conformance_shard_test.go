package informer_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// bothIfSharded is both, for a test that client-go's informer can take only from v0.38 on.
func bothIfSharded(t *testing.T, test func(*subject)) {
	t.Helper()
	for name, construct := range implementations {
		t.Run(name, func(t *testing.T) {
			if name == "client-go" && !apitest.SinceV38() {
				t.Skip("client-go has shard selectors from v0.38 on: run make versions")
			}
			on(t, construct, func(s *subject) {
				s.Cleanup(s.closeFeeds)
				test(s)
				// client-go's filter leaks its goroutine if the informer stops during a watch.
				s.server.Uninstall()
				synctest.Wait()
			})
		})
	}
}

// closeFeeds ends the goroutines of client-go's filter, which outlive a watch that Stop leaves open.
func (s *subject) closeFeeds() {
	if s.source != nil {
		for _, f := range s.source.watches {
			close(f.events)
		}
	}
}

func (s *subject) shard(selector sharding.Selector) {
	s.Helper()
	must(s.T, informer.SetShardSelector(s.SharedIndexInformer, selector))
}

func (s *subject) ours() bool {
	return fmt.Sprintf("%T", s.SharedIndexInformer) == "*sharedinformer.Informer"
}

// judging is a selector with a Matches of its own.
type judging struct {
	sharding.Selector
	matches func(*gardenv1.Cactus) (bool, error)
}

func (j judging) Matches(obj runtime.Object) (bool, error) { return j.matches(obj.(*gardenv1.Cactus)) }

func TestAShardSelectorIsSentAndAppliedBeforeTheTransform(t *testing.T) {
	for name, habits := range map[string]apitest.Habits{"streamed": {}, "paged": {NoStreamedLists: true}} {
		t.Run(name, func(t *testing.T) {
			bothIfSharded(t, func(s *subject) {
				s.server.SetHabits(habits)
				s.server.Put("east/b", 1)
				east := apitest.ShardOf("namespace", "east")
				s.shard(east)
				must(s.T, s.SetTransform(func(obj any) (any, error) {
					if c := obj.(*gardenv1.Cactus); c.Namespace != "east" {
						s.Errorf("the transform got %s", c.Name)
					}
					return obj, nil
				}))
				calls, _ := s.record()
				s.run()
				calls.Expect(s.T, "list east/b=1")
				s.server.Put("a", 2)
				s.server.Put("c", 1)
				s.server.Put("east/b", 2)
				s.server.Delete("a")
				s.server.Delete("east/b")
				calls.Expect(s.T, "update east/b=1>2", "delete east/b=2")
				for _, r := range s.server.TakeRequests() {
					if got := r.Param("shardSelector"); got != east.String() {
						s.Errorf("a %s has the shard selector %q", r.Verb(), got)
					}
				}
			})
		})
	}
}

func TestTheLastShardSelectorBeforeTheStartCounts(t *testing.T) {
	for name, last := range map[string]sharding.Selector{"nil": nil, "everything": sharding.Everything()} {
		t.Run(name, func(t *testing.T) {
			bothIfSharded(t, func(s *subject) {
				east := apitest.ShardOf("namespace", "east")
				s.shard(east)
				s.shard(last)
				stop := s.run()
				expectError(s.T, informer.SetShardSelector(s.SharedIndexInformer, east), "informer has already started")
				stop()
				expectError(s.T, informer.SetShardSelector(s.SharedIndexInformer, east), "informer has already started")
				apitest.Equal(s.T, "keys", s.keys(), "desert/a")
				s.expect("no selector is sent", s.server.TakeRequests()[0].Param("shardSelector") == "")
			})
		})
	}
}

func TestANameThatMovesBetweenShards(t *testing.T) {
	bothIfSharded(t, func(s *subject) {
		s.shard(apitest.ShardOf("uid", "a-2", "a-6"))
		calls, _ := s.record()
		s.run()
		for water := range int32(2) {
			s.server.Delete("a")
			s.server.Put("a", water+2)
		}
		calls.Expect(s.T, "list a=1", "delete a=1", "add a=3")
	})
}

func TestAListOfAnotherShardFails(t *testing.T) {
	bothIfSharded(t, func(s *subject) {
		src := s.listing()
		src.page = func(metav1.ListOptions) (runtime.Object, error) {
			return &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "5", ShardInfo: &metav1.ShardInfo{Selector: "another"}}}, nil
		}
		s.shard(apitest.ShardOf("uid", "a"))
		errs := s.reported()
		s.run()
		expectError(s.T, errors.Join(errs()...), `shard selector "another"`)
		s.expect("after the list", !s.HasSynced())
	})
}

func TestAShardSelectorThatFailsFailsAPagedList(t *testing.T) {
	bothIfSharded(t, func(s *subject) {
		s.listing()
		s.shard(apitest.ShardOf("name", "a"))
		errs := s.reported()
		s.run()
		expectError(s.T, errors.Join(errs()...), "unsupported field path")
		s.expect("after the list", !s.HasSynced())
	})
}

// These are the rows of the table in docs/versions.md.
func TestShardingDiffersFromClientGo(t *testing.T) {
	broken := errors.New("broken")
	for name, tc := range map[string]struct {
		theirs, ours string
		scenario     func(*subject) string
	}{
		"a selector that fails in a streamed list": {"synced: true", "synced: false", func(s *subject) string {
			s.shard(judging{apitest.ShardOf("uid", "a"), func(*gardenv1.Cactus) (bool, error) { return false, broken }})
			s.run()
			return fmt.Sprint("synced: ", s.HasSynced())
		}},
		"an object that stops matching": {"list a=1", "list a=1, left a=1", func(s *subject) string {
			s.shard(judging{apitest.ShardOf("uid", "a"), func(c *gardenv1.Cactus) (bool, error) { return c.Spec.Water == 1, nil }})
			calls, _ := s.record()
			s.run()
			s.server.Put("a", 2)
			return told(calls)
		}},
		"a list that the server says it has sharded": {"[desert/a]", "[]", func(s *subject) string {
			other := apitest.ShardOf("uid", "b")
			src := s.listing()
			src.page = func(metav1.ListOptions) (runtime.Object, error) {
				return &gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: "5", ShardInfo: &metav1.ShardInfo{Selector: other.String()}}, Items: src.items}, nil
			}
			s.shard(other)
			s.run()
			return fmt.Sprint(s.keys())
		}},
		"an event of another shard": {"5", "6", func(s *subject) string {
			src := s.listing()
			s.shard(apitest.ShardOf("uid", "a"))
			s.run()
			src.send(watch.Added, at("6", "b", 1))
			return s.LastSyncResourceVersion()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bothIfSharded(t, func(s *subject) {
				if got, want := tc.scenario(s), map[bool]string{false: tc.theirs, true: tc.ours}[s.ours()]; got != want {
					s.Errorf("got %s, want %s", got, want)
				}
			})
		})
	}
}

func TestSetShardSelectorNamesAnInformerThatTakesNone(t *testing.T) {
	err := informer.SetShardSelector(cache.NewSharedInformer(&cache.ListWatch{}, &gardenv1.Cactus{}, 0), nil)
	if apitest.SinceV38() {
		must(t, err)
	} else {
		expectError(t, err, "*cache.sharedIndexInformer takes none")
	}
}
