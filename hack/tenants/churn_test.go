package tenants

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
)

var seed = flag.Uint64("seed", 1, "picks the changes to tenants")

// tenantCount tenants change at random, beside steadyCount that stay labelled and granted.
const tenantCount, steadyCount = 200, 3

// churn is tenants that come and go, and a controller that follows them.
type churn struct {
	*testing.T
	*landlord
	controller      *controller
	steady, tenants []*tenant
}

func testChurn(t *testing.T, s site) {
	// The rate limit sets the length: on an etcd that cannot stream, each label costs a list.
	// So does the back-off, by which a tenant may attach a minute after it is granted.
	rounds, options := 3, []factory.Option{
		factory.WithOptionalNamespaces(), factory.WithReadinessGrace(patience), factory.WithBackoff(800*time.Millisecond, 2*time.Second),
	}
	if soak {
		rounds, options = 8, options[:2]
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	c := newChurn(t, s)
	c.change(c.steady, random, odds{1, (*landlord).toggleGrant}, odds{1, (*landlord).plant}, odds{1, (*landlord).toggleLabel})
	// When a tenant is granted late its kinds attach one by one, so a cactus or its child seems to be missing.
	c.change(c.tenants, random, odds{0.7, (*landlord).toggleGrant}, odds{0.8, (*landlord).plantWithChild}, odds{0.2, (*landlord).plant})
	c.controller = startController(t, c.landlord, options...)
	eventually(t, c.settled)
	clear(c.done)

	stopWriting := c.writeMeanwhile()
	defer stopWriting()
	for range rounds {
		c.change(c.tenants, random, odds{0.25, (*landlord).toggleLabel}, odds{0.2, (*landlord).toggleGrant},
			odds{0.03, (*landlord).evict}, odds{0.1, (*landlord).plant}, odds{0.1, (*landlord).uproot})
		c.controller.proxy.Disconnect() // An open watch outlives a revocation.
		// The next round then strikes while children are still being created.
		eventually(t, c.followed)
	}
	stopWriting()
	eventually(t, c.settled)

	counts := c.changes()
	counts["children created"], counts["children torn down"] = int(c.controller.created.Load()), int(c.controller.tornDown.Load())
	counts["objects that left the scope"], counts["refused at the end"] = int(c.controller.leftScope.Load()), len(c.labelled(false))
	t.Logf("Seed %d: %v", *seed, counts)
	for _, what := range []string{"labelled", "unlabelled", "granted", "revoked", "deleted", "watered", "children created", "children torn down", "objects that left the scope", "refused at the end"} {
		if counts[what] == 0 {
			t.Errorf("%s: none, so the run shows too little", what)
		}
	}
}

func newChurn(t *testing.T, s site) *churn {
	user, err := s.User(t.Context(), "landlord", "controller")
	must(t, err)
	grant(t, user, "", "", "namespaces", "list", "watch")
	// Only reads depend on the tenant, so any write that fails is a mistake.
	grant(t, user, "", "", "configmaps", "create", "delete")
	_, err = s.core.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: tenantRole},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{"", gardenGroup}, Resources: []string{"configmaps", "cacti"}, Verbs: []string{"list", "watch"}}},
	}, metav1.CreateOptions{})
	must(t, err)

	var all []*tenant
	for _, name := range numbered("tenant", steadyCount+tenantCount) {
		all = append(all, &tenant{name: name})
	}
	forEach(t, all, func(n *tenant) error { return s.EnsureNamespaces(t.Context(), n.name) })
	l := &landlord{site: s, user: user, doomed: map[string]bool{}, done: map[string]int{}}
	return &churn{T: t, landlord: l, steady: all[:steadyCount], tenants: all[steadyCount:]}
}

// change draws changes for each tenant, and makes them.
func (c *churn) change(tenants []*tenant, random *rand.Rand, table ...odds) {
	changes := map[*tenant][]change{}
	for _, n := range tenants {
		changes[n] = draw(random, table...)
	}
	forEach(c.T, tenants, func(n *tenant) (err error) {
		for _, change := range changes[n] {
			err = errors.Join(err, c.apply(c.Context(), n, change))
		}
		return err
	})
}

// writeMeanwhile writes to tenants at random. After each write it writes to a steady
// tenant, and checks that the controller sees that, and is ready.
func (c *churn) writeMeanwhile() (stop func()) {
	var slowest time.Duration
	probe := func(n *tenant) error {
		ctx, cancel := context.WithTimeout(c.Context(), patience)
		defer cancel()
		written, err := c.waterOne(ctx, n.name, n.cacti[0])
		if err != nil {
			return err
		}
		began := time.Now()
		if err := informer.WaitForWrite(ctx, c.controller.cacti, written); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(began))
		if status := c.controller.group.InformerStatus(); !status.Ready {
			return fmt.Errorf("the controller is not ready:\n%v", status)
		}
		return nil
	}

	stopped := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for random := rand.New(rand.NewPCG(*seed, 1)); ; {
			err := errors.Join(c.apply(c.Context(), c.tenants[random.IntN(tenantCount)], (*landlord).water), probe(c.steady[random.IntN(steadyCount)]))
			if err != nil {
				c.Error(err)
				return
			}
			select {
			case <-stopped:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		writing.Wait()
		c.Logf("The longest wait for a write to a steady tenant was %v.", slowest.Round(time.Millisecond))
	})
}

// labelled returns the labelled tenants that are granted, or those that are not.
func (c *churn) labelled(granted bool) sets.Set[string] {
	names := sets.Set[string]{}
	for _, n := range slices.Concat(c.steady, c.tenants) {
		if n.labelled && n.granted == granted {
			names.Insert(n.name)
		}
	}
	return names
}

// followed checks that each kind watches the granted tenants, names the cure for the
// other labelled ones, and has no further stream.
func (c *churn) followed() (err error) {
	want := map[string]string{}
	for name := range c.labelled(true) {
		want[name] = string(factory.Watching)
	}
	for name := range c.labelled(false) {
		want[name] = "refused"
	}
	for _, i := range c.controller.group.InformerStatus().Informers {
		if i.Resource == "namespaces.v1" {
			continue
		}
		got := map[string]string{}
		for _, stream := range i.Streams {
			if got[stream.Namespace] = string(stream.State); strings.Contains(stream.LastError, `grant the verbs "list" and "watch"`) {
				got[stream.Namespace] = "refused"
			}
		}
		err = errors.Join(err, same("the streams of "+i.Resource, got, want))
	}
	return err
}

// settled checks that the caches equal the server, and that each cactus, and nothing else,
// has a child. A refused tenant keeps whatever it had, so it is left out.
func (c *churn) settled() error {
	if err := c.followed(); err != nil {
		return err
	}
	cacti, err := c.garden.GardenV1().Cacti("").List(c.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	children, err := c.core.CoreV1().ConfigMaps("").List(c.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	healthy, refused := c.labelled(true), c.labelled(false)
	wantCacti, wantChildren := versions{}, versions{}
	for _, cactus := range cacti.Items {
		if healthy.Has(cactus.Namespace) {
			wantCacti.add(&cactus)
		}
	}
	for _, child := range children.Items {
		if healthy.Has(child.Namespace) {
			wantChildren.add(&child)
		}
	}
	notRefused := func(cached versions) versions {
		maps.DeleteFunc(cached, func(key, _ string) bool {
			namespace, _, _ := strings.Cut(key, "/")
			return refused.Has(namespace)
		})
		return cached
	}
	return errors.Join(
		same("children on the server", sets.KeySet(wantChildren), sets.KeySet(wantCacti)),
		same("cached cacti", notRefused(versionsIn(c.controller.cacti)), wantCacti),
		same("cached children", notRefused(versionsIn(c.controller.children)), wantChildren),
	)
}
