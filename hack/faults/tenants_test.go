//go:build unix

package faults

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	listers "github.com/safeinformer/safeinformer/generate/example/listers/garden/v1"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

const tenantCount, cactiPerTenant = 100, 10

// tenants is a kube-apiserver that has cacti in many namespaces.
type tenants struct {
	*site
	namespaces []string
	gardener   versioned.Interface
	water      atomic.Int32 // of the latest write
}

func newTenants(t *testing.T) *tenants {
	s := &tenants{site: kubeSite(t)}
	s.gardener = versioned.NewForConfigOrDie(s.Config())
	for i := range tenantCount {
		s.namespaces = append(s.namespaces, fmt.Sprintf("tenant-%03d", i))
	}
	must(t, s.EnsureNamespaces(t.Context(), s.namespaces...))
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range tenantCount * cactiPerTenant {
		creating.Go(func() error {
			cactus := &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("cactus-", i/tenantCount)}}
			_, err := s.gardener.GardenV1().Cacti(s.namespaces[i%tenantCount]).Create(t.Context(), cactus, metav1.CreateOptions{})
			return err
		})
	}
	must(t, creating.Wait())
	return s
}

// write gives a namespace's first cactus more water than any has had, and returns how much.
func (s *tenants) write(t *testing.T, namespace string) int32 {
	water := s.water.Add(1)
	patch := fmt.Appendf(nil, `{"spec":{"water":%d}}`, water)
	_, err := s.gardener.GardenV1().Cacti(namespace).Patch(t.Context(), "cactus-0", types.MergePatchType, patch, metav1.PatchOptions{})
	must(t, err)
	return water
}

var etcdListsMetric = regexp.MustCompile(`(?m)^apiserver_storage_list_total\{.*cacti.*\} (\d+)$`)

// etcdLists returns how often the server has listed cacti from etcd. Its cache did so once.
func (s *tenants) etcdLists(t *testing.T) int {
	metrics, err := s.gardener.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	must(t, err)
	found := etcdListsMetric.FindSubmatch(metrics)
	if found == nil {
		t.Skip("before 1.23, kube-apiserver does not count its lists")
	}
	count, err := strconv.Atoi(string(found[1]))
	must(t, err)
	return count
}

// countingLimiter counts the tokens that are taken from a rate limiter.
type countingLimiter struct {
	flowcontrol.RateLimiter
	taken atomic.Int64
}

func (l *countingLimiter) Wait(ctx context.Context) error {
	l.taken.Add(1)
	return l.RateLimiter.Wait(ctx)
}

// program is a factory behind a proxy, on a client that has the default rate limit.
type program struct {
	proxy   *proxy.Proxy
	limiter *countingLimiter
	client  versioned.Interface
	factory externalversions.SharedInformerFactory
	lister  listers.CactusLister
}

func (s *tenants) newProgram(t *testing.T, options ...factory.Option) *program {
	p := &program{limiter: &countingLimiter{RateLimiter: flowcontrol.NewTokenBucketRateLimiter(rest.DefaultQPS, rest.DefaultBurst)}}
	var err error
	p.proxy, err = proxy.Start(s.Access, proxy.HTTP2)
	must(t, err)
	config := p.proxy.Config()
	config.RateLimiter = p.limiter
	p.client = versioned.NewForConfigOrDie(config)
	p.factory = externalversions.NewSharedInformerFactoryWithOptions(p.client, 0, options...)
	p.lister = p.factory.Garden().V1().Cacti().Lister()
	t.Cleanup(func() {
		p.factory.Shutdown()
		must(t, p.proxy.Stop())
	})
	return p
}

// start runs the informers under ctx, and returns how long they took to sync.
func (p *program) start(ctx context.Context, t *testing.T) time.Duration {
	began := time.Now()
	p.factory.StartWithContext(ctx)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	must(t, p.factory.WaitForCacheSyncWithContext(ctx).AsError())
	return time.Since(began)
}

// awaitWrite returns once the lister shows what [tenants.write] wrote.
func (p *program) awaitWrite(t *testing.T, namespace string, water int32) {
	must(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, patience, true, func(context.Context) (bool, error) {
		cactus, err := p.lister.Cacti(namespace).Get("cactus-0")
		return err == nil && cactus.Spec.Water >= water, err
	}))
}

// awaitWatches returns once each namespace has an open watch that began after since.
func (p *program) awaitWatches(t *testing.T, since time.Time) {
	must(t, await(t.Context(), patience, func() error {
		open := p.proxy.Requests(func(r proxy.Request) bool {
			return proxy.Watches(r) && r.At.After(since) && r.Status == http.StatusOK && !r.Done
		})
		if len(open) != tenantCount {
			return fmt.Errorf("%d watches are open", len(open))
		}
		return nil
	}))
}

// cost is what a program's informers asked for.
type cost struct {
	// Lists are of whole objects, streamed or paged, and Checks of metadata.
	Lists, Checks, Tokens int
}

// measure returns a function that gives the cost from now on.
func (p *program) measure() func() cost {
	began, tokens := time.Now(), p.limiter.taken.Load()
	return func() cost {
		c := cost{Tokens: int(p.limiter.taken.Load() - tokens)}
		for _, r := range p.proxy.Requests(func(r proxy.Request) bool { return r.At.After(began) && strings.HasSuffix(r.Path, "/cacti") }) {
			switch {
			case strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList"):
				c.Checks++
			case proxy.Reads(r), proxy.StreamingLists(r):
				c.Lists++
			}
		}
		return c
	}
}
