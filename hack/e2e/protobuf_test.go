package e2e

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	stock "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/safeinformer/safeinformer/hack/internal/crdinformers"
)

// Definitions are the one kind that both servers have in both encodings.
func TestBothEncodingsGiveWhatClientGoCaches(t *testing.T) {
	const name = "forecasts.weather.example.com"
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(strings.TrimPrefix(mediaType, "application/"), func(t *testing.T) {
			onEachServer(t, func(c *cluster) {
				config, wire := c.tap()
				config.ContentType = mediaType
				ours := crdinformers.NewSharedInformerFactory(clientset.NewForConfigOrDie(config), 0)
				config = c.Config()
				config.ContentType = mediaType
				admin := clientset.NewForConfigOrDie(config)
				theirs := stock.NewSharedInformerFactory(admin, 0)
				c.Cleanup(ours.Shutdown)
				c.Cleanup(theirs.Shutdown)

				got, want := ours.Apiextensions().V1().CustomResourceDefinitions().Lister(), theirs.Apiextensions().V1().CustomResourceDefinitions().Lister()
				theirs.StartWithContext(c.ctx)
				ours.StartWithContext(c.ctx)
				must(c.T, theirs.WaitForCacheSyncWithContext(c.ctx).AsError())
				must(c.T, ours.WaitForCacheSyncWithContext(c.ctx).AsError())

				must(c.T, ours.Stop(c.ctx))
				changed, err := admin.ApiextensionsV1().CustomResourceDefinitions().Patch(c.ctx, name, types.MergePatchType,
					[]byte(`{"metadata":{"labels":{"touched":"`+c.namespace+`"}}}`), metav1.PatchOptions{})
				must(c.T, err)
				newGarden(c).writeElsewhere()
				ours.StartWithContext(c.ctx)
				must(c.T, ours.WaitForCacheSyncWithContext(c.ctx).AsError())
				c.eventually("client-go has the change", func() bool {
					crd, err := want.Get(name)
					return err == nil && crd.ResourceVersion == changed.ResourceVersion
				})

				byName := func(all []*apiextensionsv1.CustomResourceDefinition, err error) map[string]*apiextensionsv1.CustomResourceDefinition {
					must(c.T, err)
					named := map[string]*apiextensionsv1.CustomResourceDefinition{}
					for _, crd := range all {
						named[crd.Name] = crd
					}
					return named
				}
				expect(c.T, "cache", byName(got.List(labels.Everything())), byName(want.List(labels.Everything())))
				exchanges := wire.take()
				for _, e := range exchanges {
					if !strings.HasPrefix(e.contentType, mediaType) {
						c.Errorf("a %s was answered in %s", e.verb, e.contentType)
					}
				}
				if count(exchanges, "watch") == 0 || count(exchanges, "metadata") == 0 {
					c.Errorf("the restart made only %v", exchanges)
				}
			})
		})
	}
}
