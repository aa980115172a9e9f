package shapes

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
)

// controller-runtime has an informer for each of DefaultNamespaces, and a read in one waits for no other.
func TestARefusalInOneOfDefaultNamespacesFailsNoReadInAnother(t *testing.T) {
	t.Parallel()
	for _, w := range []way{onStock, byDefault, inRounds} {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			ts := newTenants(t)
			ts.options.Cache.DefaultNamespaces[ts.lost.namespace] = cache.Config{}
			if w == inRounds {
				ts.removeRoleBetweenTerms()
				return
			}

			must(t, ts.revoke(t.Context()))
			secret := &corev1.Secret{ObjectMeta: ts.kept.named("password")}
			ts.kept.create(secret)
			var m manager.Manager
			var err error
			if w == onStock {
				m, err = manager.New(ts.config, ts.options)
			} else {
				m, err = controllerruntime.NewManager(ts.config, ts.options)
			}
			must(t, err)
			ts.kept.run(m)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			m.GetCache().WaitForCacheSync(ctx)
			ts.kept.eventually("the read is answered", func() bool {
				err := m.GetClient().Get(ctx, client.ObjectKeyFromObject(secret), secret)
				must(t, client.IgnoreNotFound(err))
				return err == nil
			})
		})
	}
}
