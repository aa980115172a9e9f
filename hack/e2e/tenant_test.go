package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	listers "github.com/safeinformer/safeinformer/generate/example/listers/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// tenant is a controller that may only list and watch cacti, and only in the
// namespaces a, b and c. Each has a cactus x. It starts synced on a and b.
type tenant struct {
	*cluster
	admin   versioned.Interface
	user    *server.User
	proxy   *proxy.Proxy
	factory externalversions.SharedInformerFactory
	lister  listers.CactusLister

	taken, barrier int

	mu    sync.Mutex
	calls []string
}

func onKube(t *testing.T, test func(*tenant)) { onKubeWithin(t, patience, test) }

func onKubeWithin(t *testing.T, limit time.Duration, test func(*tenant)) {
	on(t, backends[1], func(c *cluster) {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(t.Context(), limit)
		defer cancel()
		n := &tenant{cluster: c, admin: versioned.NewForConfigOrDie(c.Config())}
		var err error
		n.user, err = c.User(c.ctx, c.namespace, "controller")
		must(t, err)
		for _, short := range []string{"a", "b", "c"} {
			must(t, c.EnsureNamespaces(c.ctx, n.ns(short)))
			n.grant(short, gardenv1.Resource("cacti"))
			n.create(short, "x")
		}
		n.proxy, err = proxy.Start(n.user.Access, proxy.HTTP2)
		must(t, err)
		t.Cleanup(func() { must(t, n.proxy.Stop()) })

		n.factory = externalversions.NewSharedInformerFactoryWithOptions(n.clientWith(n.user.Token), 0,
			factory.LeftScopeAsDelete(true), factory.WithNamespaces(n.ns("a"), n.ns("b")))
		t.Cleanup(n.factory.Shutdown)
		n.watch()
		n.start()
		// A list from the server's cache may lag, and its watch opens a moment later.
		n.takeCalls("a")
		n.takeCalls("b")
		n.takeRequests()
		test(n)
	})
}

// newKube returns a kube-apiserver that no other test uses.
func newKube(t *testing.T) *backend {
	b := &backend{start: server.Kube, hasNamespaces: true}
	t.Cleanup(func() {
		if b.running != nil {
			must(t, b.running.Stop())
		}
	})
	return b
}

func (n *tenant) ns(short string) string { return n.namespace + "-" + short }

// grant allows list and watch in one of the namespaces, or for "" everywhere.
func (n *tenant) grant(short string, resource schema.GroupResource) {
	namespace := n.ns(short)
	if short == "" {
		namespace = ""
	}
	_, err := n.user.Grant(n.ctx, namespace, resource.Group, resource.Resource, "list", "watch")
	must(n.T, err)
}

func (n *tenant) clientWith(token string) versioned.Interface {
	access := n.proxy.Access
	access.Token = token
	return versioned.NewForConfigOrDie(access.Config())
}

func (n *tenant) watch() {
	record := func(call string, cactus *gardenv1.Cactus) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.calls = append(n.calls, call+" "+strings.TrimPrefix(cactus.Namespace, n.ns(""))+"/"+cactus.Name)
	}
	cacti := n.factory.Garden().V1().Cacti()
	n.lister = cacti.Lister()
	_, err := cache.NewTypedSharedIndexInformer[*gardenv1.Cactus](cacti.Informer()).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*gardenv1.Cactus]{
		AddFunc:    func(obj *gardenv1.Cactus) { record("add", obj) },
		UpdateFunc: func(_, obj *gardenv1.Cactus) { record("update", obj) },
		DeleteFunc: func(obj cache.DeletedObject[*gardenv1.Cactus]) {
			record(map[bool]string{true: "left", false: "delete"}[factory.LeftScope(obj)], obj.OptionalObj)
		},
	})
	must(n.T, err)
}

func (n *tenant) start() {
	n.Helper()
	n.factory.StartWithContext(n.ctx)
	must(n.T, n.factory.WaitForCacheSyncWithContext(n.ctx).AsError())
}

func (n *tenant) reload(options ...factory.Option) {
	n.Helper()
	must(n.T, n.factory.Reload(n.ctx, options...))
}

func selecting(selector string) factory.Option {
	return externalversions.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = selector })
}

func (n *tenant) create(short, name string) {
	n.Helper()
	_, err := n.admin.GardenV1().Cacti(n.ns(short)).Create(n.ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(n.T, err)
}

func (n *tenant) water(short string, amount int) error {
	_, err := n.admin.GardenV1().Cacti(n.ns(short)).Patch(n.ctx, "x", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"water":%d}}`, amount), metav1.PatchOptions{})
	return err
}

// takeCalls returns the handler's calls so far. It makes an object come and go in
// one namespace and waits for that, so a call that should not come has had its chance.
func (n *tenant) takeCalls(short string) (calls []string) {
	n.Helper()
	n.barrier++
	name := fmt.Sprint("barrier-", n.barrier)
	await := func(call string) {
		n.eventually("the handler has caught up", func() bool {
			n.mu.Lock()
			defer n.mu.Unlock()
			at := slices.Index(n.calls, call+" "+short+"/"+name)
			if at >= 0 {
				calls, n.calls = append(calls, slices.Delete(n.calls, at, at+1)...), nil
			}
			return at >= 0
		})
	}
	n.create(short, name)
	await("add")
	must(n.T, n.admin.GardenV1().Cacti(n.ns(short)).Delete(n.ctx, name, metav1.DeleteOptions{}))
	await("delete")
	return calls
}

func (n *tenant) takeRequests() []proxy.Request {
	requests := n.proxy.Requests(proxy.All)[n.taken:]
	n.taken += len(requests)
	return append([]proxy.Request(nil), requests...)
}

// expectCurrent checks that the lister has what the server has in the namespaces.
func (n *tenant) expectCurrent(shorts ...string) {
	n.Helper()
	cached, err := n.lister.List(labels.Everything())
	must(n.T, err)
	got, want := map[types.UID]string{}, map[types.UID]string{}
	for _, cactus := range cached {
		got[cactus.UID] = cactus.ResourceVersion
	}
	for _, short := range shorts {
		list, err := n.admin.GardenV1().Cacti(n.ns(short)).List(n.ctx, metav1.ListOptions{})
		must(n.T, err)
		for _, cactus := range list.Items {
			want[cactus.UID] = cactus.ResourceVersion
		}
	}
	expect(n.T, "versions by UID", got, want)
}
