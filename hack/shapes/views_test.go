package shapes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/hack/internal/proxy"
)

// provisioner is a client-go controller that is handed an informer, and runs it itself.
type provisioner struct {
	informer cache.SharedIndexInformer
	handler  cache.ResourceEventHandlerRegistration

	mu    sync.Mutex
	calls []string
}

func newProvisioner(informer cache.SharedIndexInformer) (_ *provisioner, err error) {
	p := &provisioner{informer: informer}
	p.handler, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { p.note("add", obj) },
		UpdateFunc: func(_, obj any) { p.note("update", obj) },
		DeleteFunc: func(obj any) { p.note("delete", obj) },
	})
	return p, errors.Join(err, informer.AddIndexers(cache.Indexers{"version": func(obj any) ([]string, error) {
		return []string{obj.(*corev1.ConfigMap).Data["version"]}, nil
	}}))
}

func (p *provisioner) note(verb string, obj any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if configMap, ok := obj.(*corev1.ConfigMap); ok {
		obj = configMap.Name + "=" + configMap.Data["version"]
	}
	p.calls = append(p.calls, fmt.Sprint(verb, " ", obj))
}

func (p *provisioner) sortedCalls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(slices.Values(p.calls))
}

// start returns the keys that have a version, as soon as the informer has synced.
func (p *provisioner) start(stop <-chan struct{}, version string) ([]string, error) {
	go p.informer.Run(stop)
	if !cache.WaitForCacheSync(stop, p.informer.HasSynced, p.handler.HasSynced) {
		return nil, errors.New("the informer did not sync")
	}
	return p.informer.GetIndexer().IndexKeys("version", version)
}

// In each term a new factory of client-go's, as after a restart, shows what the results must be.
func TestAnUnchangedControllerRunsInSuccessiveViews(t *testing.T) {
	t.Parallel()
	for name, throughStandby := range map[string]bool{"running through standby": true, "stopped between terms": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			shared := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(s.config()), 0, kube.WithNamespace(s.namespace))
			t.Cleanup(shared.Shutdown)
			if throughStandby {
				shared.Core().V1().ConfigMaps().Informer()
				shared.StartWithContext(t.Context())
			}
			var lists int
			for n := range 5 {
				if s.compareTerm(shared, fmt.Sprint(n), n > 0); n == 0 {
					lists = len(s.proxy.Requests(fullLists))
				}
			}
			if now := len(s.proxy.Requests(fullLists)); now != lists {
				t.Errorf("there were %d full lists in the first term, and %d in all", lists, now)
			}
			s.eventually("no handler is left", func() bool { return len(shared.InformerStatus().Informers[0].Handlers) == 0 })
		})
	}
}

// compareTerm changes every object, and runs the controller on a view and on client-go. With lag,
// the view's watch hears of those changes only once the view has asked the server something.
func (s *site) compareTerm(shared kube.SharedInformerFactory, version string, lag bool) {
	term, end := context.WithTimeout(s.Context(), patience)
	defer end()
	var lagging sync.WaitGroup
	defer lagging.Wait()
	if lag {
		catchUp, before := s.proxy.Stall(plainWatches, 0), len(s.proxy.Requests(proxy.Reads))
		lagging.Go(func() {
			defer catchUp()
			cache.WaitForCacheSync(term.Done(), func() bool { return len(s.proxy.Requests(proxy.Reads)) > before })
		})
	}
	s.setVersion(version)

	stock := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(api.Config()), 0,
		informers.WithNamespace(s.namespace), informers.WithTweakListOptions(consistently))
	var controllers []*provisioner
	for _, informer := range []cache.SharedIndexInformer{shared.View(term).Core().V1().ConfigMaps().Informer(), stock.Core().V1().ConfigMaps().Informer()} {
		p, err := newProvisioner(informer)
		must(s, err)
		current, err := p.start(term.Done(), version)
		if must(s, err); len(current) != len(objects) {
			s.Errorf("once a %T had synced, only %q had version %s", informer, current, version)
		}
		controllers = append(controllers, p)
	}

	brief := &corev1.ConfigMap{ObjectMeta: s.named("brief")}
	s.create(brief)
	must(s, s.direct.Delete(term, brief))
	for _, p := range controllers {
		s.eventually("the handler has the delete", func() bool { return slices.Contains(p.sortedCalls(), "delete brief=") })
	}
	if diff := cmp.Diff(controllers[1].sortedCalls(), controllers[0].sortedCalls()); diff != "" {
		s.Errorf("the calls at version %s, -client-go +view:\n%s", version, diff)
	}
}

// consistently keeps a first list from the server's own cache, which may lag.
func consistently(options *metav1.ListOptions) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
}
