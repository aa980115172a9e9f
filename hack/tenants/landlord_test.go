package tenants

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// tenantRole is the ClusterRole that lets the controller read a tenant, and each binding of it.
const tenantRole = "tenant-reader"

// tenant is a namespace, and what the landlord has done to it.
type tenant struct {
	name string

	mu                         sync.Mutex
	labelled, granted, deleted bool
	cacti                      []string
}

// landlord changes tenants and their cacti, as the cluster's administrator.
type landlord struct {
	site
	user *server.User
	// lastCactus numbers the cacti. Unlike the counts in done, it is never reset.
	lastCactus atomic.Int64

	mu sync.Mutex
	// doomed has the keys of the cacti, and the names of the namespaces, whose deletion has
	// begun. No name is used twice.
	doomed map[string]bool
	// done counts each kind of change.
	done map[string]int
}

func (l *landlord) count(change string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done[change]++
	return l.done[change]
}

func (l *landlord) changes() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.done)
}

func (l *landlord) doom(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.doomed[key] = true
}

// isLive reports whether a cactus that has been created is certain to exist still.
func (l *landlord) isLive(namespace, name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.doomed[namespace] && !l.doomed[namespace+"/"+name]
}

// change is something that the landlord does to a tenant.
type change func(*landlord, context.Context, *tenant) error

// apply makes one change at a time to a tenant, and none once it is deleted.
func (l *landlord) apply(ctx context.Context, n *tenant, c change) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.deleted {
		return nil
	}
	return c(l, ctx, n)
}

func (l *landlord) toggleLabel(ctx context.Context, n *tenant) error {
	value, done := `"yes"`, "labelled"
	if n.labelled = !n.labelled; !n.labelled {
		value, done = "null", "unlabelled"
	}
	l.count(done)
	_, err := l.core.CoreV1().Namespaces().Patch(ctx, n.name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"tenant":%s}}}`, value), metav1.PatchOptions{})
	return err
}

func (l *landlord) toggleGrant(ctx context.Context, n *tenant) (err error) {
	bindings := l.core.RbacV1().RoleBindings(n.name)
	if n.granted = !n.granted; n.granted {
		l.count("granted")
		_, err = bindings.Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: tenantRole},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: l.user.Name}},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: tenantRole},
		}, metav1.CreateOptions{})
	} else {
		l.count("revoked")
		err = bindings.Delete(ctx, tenantRole, metav1.DeleteOptions{})
	}
	if err != nil {
		return err
	}
	return l.user.AwaitAllowed(ctx, authorizationv1.ResourceAttributes{Namespace: n.name, Resource: "configmaps", Verb: "watch"}, n.granted)
}

// evict deletes a namespace, and does the work of the namespace controller, which is not running.
func (l *landlord) evict(ctx context.Context, n *tenant) error {
	l.count("deleted")
	l.doom(n.name)
	n.labelled, n.granted, n.deleted, n.cacti = false, false, true, nil
	namespaces, now, all := l.core.CoreV1().Namespaces(), metav1.DeleteOptions{}, metav1.ListOptions{}
	err := errors.Join(
		namespaces.Delete(ctx, n.name, now),
		l.core.RbacV1().RoleBindings(n.name).DeleteCollection(ctx, now, all),
		l.core.CoreV1().ConfigMaps(n.name).DeleteCollection(ctx, now, all),
		l.garden.GardenV1().Cacti(n.name).DeleteCollection(ctx, now, all),
	)
	if err != nil {
		return err
	}
	namespace, err := namespaces.Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	namespace.Spec.Finalizers = nil
	_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
	return err
}

func (l *landlord) plant(ctx context.Context, n *tenant) error {
	name := fmt.Sprint("cactus-", l.lastCactus.Add(1))
	l.count("planted")
	n.cacti = append(n.cacti, name)
	_, err := l.garden.GardenV1().Cacti(n.name).Create(ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

// plantWithChild leaves what an earlier run of the controller would have.
func (l *landlord) plantWithChild(ctx context.Context, n *tenant) error {
	if err := l.plant(ctx, n); err != nil {
		return err
	}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: n.cacti[len(n.cacti)-1]}}
	_, err := l.core.CoreV1().ConfigMaps(n.name).Create(ctx, child, metav1.CreateOptions{})
	return err
}

func (l *landlord) uproot(ctx context.Context, n *tenant) error {
	if len(n.cacti) == 0 {
		return nil
	}
	l.count("uprooted")
	name := n.cacti[0]
	n.cacti = slices.Delete(n.cacti, 0, 1)
	l.doom(n.name + "/" + name)
	return l.garden.GardenV1().Cacti(n.name).Delete(ctx, name, metav1.DeleteOptions{})
}

func (l *landlord) water(ctx context.Context, n *tenant) (err error) {
	if len(n.cacti) > 0 {
		_, err = l.waterOne(ctx, n.name, n.cacti[0])
	}
	return err
}

func (l *landlord) waterOne(ctx context.Context, namespace, name string) (*gardenv1.Cactus, error) {
	patch := fmt.Appendf(nil, `{"spec":{"water":%d}}`, l.count("watered"))
	return l.garden.GardenV1().Cacti(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
}

// odds gives a change its chance.
type odds struct {
	chance float64
	change change
}

// draw returns those of the changes that come up.
func draw(random *rand.Rand, table ...odds) (changes []change) {
	for _, o := range table {
		if random.Float64() < o.chance {
			changes = append(changes, o.change)
		}
	}
	return changes
}
