package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
)

// The race detector fails this if an informer reads the clientset's scheme.
func TestTheGlobalSchemeMayBeWrittenAtAnyTime(t *testing.T) {
	onEachServer(t, func(c *cluster) {
		client := versioned.NewForConfigOrDie(c.Config())
		_, err := client.NfdV1alpha1().NodeFeatures(c.namespace).Create(c.ctx, &nfd.NodeFeature{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
		must(c.T, err)

		writing, stopWriting := context.WithCancel(c.ctx)
		written := make(chan error)
		go func() {
			var err error
			for ; err == nil && writing.Err() == nil; time.Sleep(time.Millisecond) {
				err = nfd.AddToScheme(scheme.Scheme)
			}
			written <- err
		}()
		defer func() { stopWriting(); must(c.T, <-written) }()

		for range 20 {
			ctx, stop := context.WithCancel(c.ctx)
			f := safe.NewSharedInformerFactoryWithOptions(client, 0, safe.WithNamespace(c.namespace))
			lister := f.Nfd().V1alpha1().NodeFeatures().Lister()
			f.StartWithContext(ctx)
			errFresh := f.WaitForFresh(ctx)
			_, errGet := lister.NodeFeatures(c.namespace).Get("a")
			stop()
			must(c.T, errors.Join(errFresh, errGet))
		}

		// Error replies are decoded too.
		f := safe.NewSharedInformerFactoryWithOptions(client, 0, safe.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "no.such=field" }))
		ctx, stop := context.WithCancel(c.ctx)
		defer stop()
		must(c.T, f.Nfd().V1alpha1().NodeFeatures().Informer().SetWatchErrorHandler(func(*cache.Reflector, error) { stop() }))
		f.StartWithContext(ctx)
		if err := f.WaitForCacheSyncWithContext(ctx).AsError(); !apierrors.IsBadRequest(err) || apierrors.IsUnexpectedServerError(err) {
			c.Errorf("got %v, want the server's own status", err)
		}
		f.Shutdown()
	})
}
