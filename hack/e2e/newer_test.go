package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/gensupport"
)

func TestKindsNewerThanTheTableAreServedLikeTheOthers(t *testing.T) {
	on(t, backends[1], func(c *cluster) {
		client := kubernetes.NewForConfigOrDie(c.Config())
		want, err := client.CoreV1().ConfigMaps(c.namespace).Create(c.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
		must(c.T, err)

		f := gensupport.NewFactory[kubernetes.Interface, internalinterfaces.NewInformerFunc](client, 0, []factory.Option{factory.WithNamespaces("default", "kube-public")})
		c.Cleanup(f.Shutdown)
		newer := core.New(gensupport.ScopeWithTable(f, gensupport.NewTable[kubernetes.Interface]())).V1()
		configMaps, namespaces := newer.ConfigMaps().Lister(), newer.Namespaces().Lister()
		f.StartWithContext(c.ctx)
		must(c.T, f.WaitForFresh(c.ctx))
		must(c.T, f.Reload(c.ctx, factory.WithNamespaces("default", c.namespace)))

		got, err := configMaps.ConfigMaps(c.namespace).Get("a")
		must(c.T, err)
		expect(c.T, "the ConfigMap", got, want)
		_, err = namespaces.Get(c.namespace) // The kind is cluster-scoped.
		must(c.T, err)
		for _, status := range f.InformerStatus().Informers {
			expect(c.T, "why "+status.Resource+" reads the global scheme", status.GlobalScheme, "")
		}
	})
}
