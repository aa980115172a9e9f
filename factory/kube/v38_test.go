//go:build clientgo38

package kube_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestShardSelectorsRankAsInClientGo(t *testing.T) {
	east, west := apitest.ShardOf("namespace", "east"), apitest.ShardOf("namespace", "west")
	for name, tc := range map[string]struct {
		constructor, factory, informer, tweak sharding.Selector
		sent                                  sharding.Selector
		want                                  []string
	}{
		"the factory's":                       {factory: east, sent: east, want: []string{"east/a"}},
		"the informer's over the factory's":   {factory: east, informer: west, sent: west, want: []string{"west/a"}},
		"the constructor's":                   {constructor: west, sent: west, want: []string{"west/a"}},
		"the factory's over a constructor's":  {constructor: west, factory: east, sent: east, want: []string{"east/a"}},
		"an empty one over a constructor's":   {constructor: west, factory: sharding.Everything(), sent: sharding.Everything(), want: []string{"east/a", "west/a"}},
		"a tweak's is only sent":              {tweak: west, sent: west, want: []string{"east/a", "west/a"}},
		"a tweak's is sent, and another kept": {factory: east, tweak: west, sent: west, want: []string{"east/a"}},
	} {
		tweak := func(options *metav1.ListOptions) {
			if tc.tweak != nil {
				options.ShardSelector = tc.tweak.String()
			}
		}
		for implementation, build := range map[string]func(kubernetes.Interface) informers.SharedInformerFactory{
			"client-go": func(client kubernetes.Interface) informers.SharedInformerFactory {
				return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithShardSelector(tc.factory), informers.WithTweakListOptions(tweak))
			},
			"safeinformer": func(client kubernetes.Interface) informers.SharedInformerFactory {
				return kube.NewSharedInformerFactoryWithOptions(client, 0, kube.WithShardSelector(tc.factory), kube.WithTweakListOptions(tweak))
			},
		} {
			t.Run(name+"/"+implementation, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					client := fake.NewSimpleClientset(pod("east", "a"), pod("west", "a"))
					f := build(client)
					t.Cleanup(f.Shutdown)
					if tc.constructor != nil {
						f.InformerFor(&corev1.Pod{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
							own := coreinformers.NewPodInformer(client, "", resync, cache.Indexers{})
							must(t, own.SetShardSelector(tc.constructor))
							return own
						})
					}
					pods := f.Core().V1().Pods().Informer()
					if tc.informer != nil {
						must(t, pods.SetShardSelector(tc.informer))
					}
					f.StartWithContext(t.Context())
					must(t, f.WaitForCacheSyncWithContext(t.Context()).AsError())
					apitest.Equal(t, "keys", slices.Sorted(slices.Values(pods.GetStore().ListKeys())), tc.want...)
					if got := client.Actions()[0].(clienttesting.ListActionImpl).ListOptions.ShardSelector; got != tc.sent.String() {
						t.Errorf("the list has the shard selector %q, want %q", got, tc.sent)
					}
				})
			})
		}
	}
}
