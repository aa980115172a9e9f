package e2e

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	listers "github.com/safeinformer/safeinformer/generate/example/listers/garden/v1"
)

// garden is a factory that watches cacti in the test's namespace.
type garden struct {
	*cluster
	admin   versioned.Interface
	wire    *wire
	factory externalversions.SharedInformerFactory
	lister  listers.CactusNamespaceLister
	barrier int

	mu    sync.Mutex
	calls []string
}

func newGarden(c *cluster, options ...factory.Option) *garden {
	config, wire := c.tap()
	g := &garden{cluster: c, wire: wire, admin: versioned.NewForConfigOrDie(c.Config())}
	g.factory = externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(config), 0,
		append(options, externalversions.WithNamespace(c.namespace))...)
	c.Cleanup(g.factory.Shutdown)

	cacti := g.factory.Garden().V1().Cacti()
	g.lister = cacti.Lister().Cacti(c.namespace)
	_, err := cache.NewTypedSharedIndexInformer[*gardenv1.Cactus](cacti.Informer()).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*gardenv1.Cactus]{
		AddFunc:    func(obj *gardenv1.Cactus) { g.record("add " + obj.Name) },
		UpdateFunc: func(_, obj *gardenv1.Cactus) { g.record("update " + obj.Name) },
		DeleteFunc: func(obj cache.DeletedObject[*gardenv1.Cactus]) {
			if obj.FinalStateUnknown != nil {
				g.record("tombstone " + obj.OptionalObj.Name)
			} else {
				g.record("delete " + obj.OptionalObj.Name)
			}
		},
	})
	must(c.T, err)
	return g
}

func (g *garden) record(call string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, call)
}

// takeCalls returns the handler's calls for all changes so far. It makes one more
// change and waits for that, so a call that should not come has had its chance.
func (g *garden) takeCalls() (calls []string) {
	g.Helper()
	g.barrier++
	name := fmt.Sprint("barrier-", g.barrier)
	g.create(name)
	g.eventually("the handler has caught up", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		at := slices.Index(g.calls, "add "+name)
		if at >= 0 {
			calls, g.calls = slices.Delete(g.calls, at, at+1), nil
		}
		return at >= 0
	})
	return calls
}

func (g *garden) start() {
	g.Helper()
	g.factory.StartWithContext(g.ctx)
	must(g.T, g.factory.WaitForCacheSyncWithContext(g.ctx).AsError())
}

// sync starts the factory, and forgets the calls and requests that this took.
func (g *garden) sync() {
	g.Helper()
	g.start()
	g.takeCalls()
	g.wire.take()
}

func (g *garden) stop() {
	g.Helper()
	must(g.T, g.factory.Stop(g.ctx))
}

func (g *garden) create(names ...string) {
	g.Helper()
	for _, name := range names {
		_, err := g.admin.GardenV1().Cacti(g.namespace).Create(g.ctx, &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(g.T, err)
	}
}

func (g *garden) patch(name, patch string) {
	g.Helper()
	_, err := g.admin.GardenV1().Cacti(g.namespace).Patch(g.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(g.T, err)
}

func (g *garden) delete(name string) {
	g.Helper()
	must(g.T, g.admin.GardenV1().Cacti(g.namespace).Delete(g.ctx, name, metav1.DeleteOptions{}))
}

// writeElsewhere moves the server's version on, out of the reach of our watch.
func (g *garden) writeElsewhere() {
	g.Helper()
	_, err := g.admin.GardenV1().Greenhouses().Create(g.ctx, &gardenv1.Greenhouse{ObjectMeta: metav1.ObjectMeta{GenerateName: "g"}}, metav1.CreateOptions{})
	must(g.T, err)
}

// expectCurrent reads the lister first and at once, and then asks the server.
func (g *garden) expectCurrent(selector string) {
	g.Helper()
	cached, err := g.lister.List(labels.Everything())
	must(g.T, err)
	list, err := g.admin.GardenV1().Cacti(g.namespace).List(g.ctx, metav1.ListOptions{LabelSelector: selector})
	must(g.T, err)

	got, want := map[string]gardenv1.Cactus{}, map[string]gardenv1.Cactus{}
	for _, cactus := range cached {
		got[cactus.Name] = *cactus
	}
	for _, cactus := range list.Items {
		want[cactus.Name] = cactus
	}
	expect(g.T, "lister", got, want, cmpopts.IgnoreTypes(metav1.TypeMeta{}))
}
