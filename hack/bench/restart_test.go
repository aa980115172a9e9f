// Package bench has the benchmarks that need a real API server. Like those of the
// root module, each has client-go as a sub-benchmark.
package bench

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	listers "github.com/safeinformer/safeinformer/hack/internal/nfd/listers/nfd/v1alpha1"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/stock"
	"github.com/safeinformer/safeinformer/hack/internal/nodefeatures"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

const objects, changes = 2000, 10

var must = servertest.Must

// restarter is one way to stop informers and to have current listers again.
type restarter struct {
	stop  func()
	start func() listers.NodeFeatureLister
}

func newFactoryEachTime(b *testing.B, client versioned.Interface) restarter {
	var stop func()
	return restarter{
		stop: func() { stop() },
		start: func() listers.NodeFeatureLister {
			// client-go may log a cancelled watch, in the middle of a line of results.
			ctx, cancel := context.WithCancel(klog.NewContext(b.Context(), klog.Logger{}))
			f := stock.NewSharedInformerFactory(client, 0)
			stop = func() {
				cancel()
				f.Shutdown()
			}
			lister := f.Nfd().V1alpha1().NodeFeatures().Lister()
			f.StartWithContext(ctx)
			must(b, f.WaitForCacheSyncWithContext(ctx).AsError())
			return lister
		},
	}
}

func stopAndStart(b *testing.B, client versioned.Interface) restarter {
	f := safe.NewSharedInformerFactory(client, 0)
	lister := f.Nfd().V1alpha1().NodeFeatures().Lister()
	return restarter{
		stop: func() { must(b, f.Stop(b.Context())) },
		start: func() listers.NodeFeatureLister {
			f.StartWithContext(b.Context())
			must(b, f.WaitForCacheSyncWithContext(b.Context()).AsError())
			return lister
		},
	}
}

// BenchmarkRestart times a stop, a start and the sync wait, with 10 changes made in
// between. A write to another resource then puts the server's version out of the
// watch's reach, so that proving the cache fresh takes a list of metadata.
func BenchmarkRestart(b *testing.B) {
	for _, backend := range []struct {
		name  string
		start server.Starter
	}{{"embedded", server.Embedded}, {"kube-apiserver", server.Kube}} {
		b.Run("server="+backend.name, func(b *testing.B) {
			api := servertest.Start(b, backend.start)
			if backend.name != "embedded" {
				must(b, api.EnsureNamespaces(b.Context(), nodefeatures.Namespace))
			}
			must(b, crds.Install(b.Context(), api.Config(), crds.NFD))
			_, err := nodefeatures.Load(b.Context(), api.Config(), objects)
			must(b, err)
			client := versioned.NewForConfigOrDie(api.Config())
			for _, unrelated := range []bool{false, true} {
				name := fmt.Sprintf("unrelated=%t/impl=", unrelated)
				b.Run(name+"client-go", func(b *testing.B) { restart(b, client, unrelated, newFactoryEachTime(b, client)) })
				b.Run(name+"safeinformer", func(b *testing.B) { restart(b, client, unrelated, stopAndStart(b, client)) })
			}
		})
	}
}

func restart(b *testing.B, client versioned.Interface, unrelated bool, informers restarter) {
	informers.start()
	defer informers.stop()
	for b.Loop() {
		informers.stop()
		b.StopTimer()
		changed := change(b, client, unrelated)
		b.StartTimer()
		lister := informers.start()

		b.StopTimer()
		if all, err := lister.List(labels.Everything()); err != nil || len(all) != objects {
			b.Fatalf("the lister has %d objects: %v", len(all), err)
		}
		for _, want := range changed {
			if got, err := lister.NodeFeatures(want.Namespace).Get(want.Name); err != nil || got.ResourceVersion != want.ResourceVersion {
				b.Fatalf("the lister lacks version %s of %s: %v", want.ResourceVersion, want.Name, err)
			}
		}
		b.StartTimer()
	}
}

var patches int

func change(b *testing.B, client versioned.Interface, unrelated bool) (changed []*nfd.NodeFeature) {
	api := client.NfdV1alpha1()
	for range changes {
		patches++
		patch := fmt.Appendf(nil, `{"spec":{"labels":{"boot-id":"%d"}}}`, patches)
		feature, err := api.NodeFeatures(nodefeatures.Namespace).Patch(b.Context(), nodefeatures.Name(patches%objects), types.MergePatchType, patch, metav1.PatchOptions{})
		must(b, err)
		changed = append(changed, feature)
	}
	if unrelated {
		_, err := api.NodeFeatureRules().Create(b.Context(), &nfd.NodeFeatureRule{ObjectMeta: metav1.ObjectMeta{GenerateName: "rule-"}}, metav1.CreateOptions{})
		must(b, err)
	}
	return changed
}
