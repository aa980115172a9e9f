package informerset

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
)

// warnOfIdleOptions logs each option that next has and old had not, and that has no effect on an
// informer that it seems to be for. At the first Start, old is nil.
func warnOfIdleOptions(ctx context.Context, old, next *config.Config, members []*member) {
	logger := klog.FromContext(ctx)
	for kind, settings := range next.Kinds() {
		if settings == old.OnlyFor(kind) || slices.ContainsFunc(members, func(m *member) bool { return m.Key.Kind == kind }) {
			continue
		}
		if kind.CanHaveInformer() {
			logger.Info("The options in factory.For have no effect yet: no informer has been requested for the kind", "kind", kind.String())
		} else {
			logger.Info("Warning: the options in factory.For can never apply: name the type of one object, such as a Pod, and not that of a list", "kind", kind.String())
		}
	}
	if agreed := next.LeftScopeAsDelete; next.Cache != nil && config.Value(agreed) && (old == nil || old.LeftScopeAsDelete != agreed) {
		logger.Info("LeftScopeAsDelete has no effect on controller-runtime's cache, whose handlers never hear of what leaves the scope")
	}
	for _, m := range members {
		own, before, only := m.informer.Config(), old.OnlyFor(m.Key.Kind), next.OnlyFor(m.Key.Kind)
		newNamespaces := only.Namespaces != before.Namespaces && !slices.Contains(*only.Namespaces, metav1.NamespaceAll)
		switch {
		case own.FixedScope && (newNamespaces || only.Tweak != before.Tweak) && m.Scope == nil:
			logger.Info("Warning: a namespace or a tweak in factory.For can never apply: the informer's own ListerWatcher decides what it reads", "kind", m.Key.String())
		case own.ClusterScoped && newNamespaces:
			logger.Info("Warning: a namespace in factory.For can never apply: the kind is cluster-scoped", "kind", m.Key.String())
		}
		if old == nil || m.Scope != nil {
			continue
		}
		otherNamespaces := !slices.Equal(*next.Namespaces, *old.Namespaces) && !own.ClusterScoped && only.Namespaces == nil
		if otherNamespaces || (next.Tweak != old.Tweak && only.Tweak == nil) {
			logger.Info("Warning: the reload's namespaces and tweak do not apply to an informer that was built with its own: to change it, name its kind in factory.For", "kind", m.Key.String())
		}
	}
}
