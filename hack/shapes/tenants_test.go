package shapes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// tenants are two namespaces in which an operator watches ConfigMaps and reads Secrets.
type tenants struct {
	kept, lost *site
	config     *rest.Config
	options    manager.Options
	// revoke takes back the role for the Secrets of lost.
	revoke func(context.Context) error
}

func newTenants(t *testing.T) tenants {
	kept, lost := newSite(t), newSite(t)
	user, err := api.User(t.Context(), kept.namespace, "operator")
	must(t, err)
	grant := func(s *site, group, resource string, verbs ...string) func(context.Context) error {
		revoke, err := user.Grant(t.Context(), s.namespace, group, resource, verbs...)
		must(t, err)
		return revoke
	}
	grant(kept, "coordination.k8s.io", "leases", "get", "create", "update")
	grant(kept, "", "configmaps", "list", "watch")
	grant(lost, "", "configmaps", "list", "watch")
	grant(kept, "", "secrets", "list", "watch")
	ts := tenants{kept, lost, kept.config(), kept.options(), grant(lost, "", "secrets", "list", "watch")}
	ts.config.BearerToken, ts.options.Controller.CacheSyncTimeout = user.Token, 30*time.Second
	return ts
}

// removeRoleBetweenTerms checks that only the tenant who has removed its role goes unserved in the next term.
func (ts tenants) removeRoleBetweenTerms(more ...factory.Option) {
	s := ts.kept
	r := s.startRounds(ts.config, ts.options, func(ctx context.Context, c client.Client, obj *corev1.ConfigMap) error {
		return client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(obj), &corev1.Secret{}))
	}, more...)
	r.expectSuccess(ts.kept)
	r.expectSuccess(ts.lost)

	r.nextTerm(func() {
		must(s, ts.revoke(s.Context()))
		s.proxy.Disconnect() // A watch that is open outlives its role.
		s.eventually("a request is refused", func() bool {
			return slices.ContainsFunc(s.proxy.Requests(proxy.PathContains("/secrets")), func(r proxy.Request) bool { return r.Status == http.StatusForbidden })
		})
	})
	r.expectSuccess(ts.kept)
	r.expect(ts.lost, "the refusal", func(err error) bool {
		return apierrors.IsForbidden(err) || errors.Is(err, controllerruntime.ErrOutOfScope)
	})
}

func TestAnOptionalTenantsRemovedRoleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	ts := newTenants(t)
	ts.options.Cache.DefaultNamespaces = nil
	ts.removeRoleBetweenTerms(factory.WithOptionalNamespaces(ts.kept.namespace, ts.lost.namespace))
}
