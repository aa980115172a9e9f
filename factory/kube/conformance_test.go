package kube_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var must = apitest.Must

// settings are the options that both factories have. Zero values change nothing.
type settings struct {
	resync    map[metav1.Object]time.Duration
	transform cache.TransformFunc
	name      *cache.InformerName
}

var factories = map[string]func(kubernetes.Interface, settings) informers.SharedInformerFactory{
	"client-go": func(client kubernetes.Interface, s settings) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(client, 0,
			informers.WithCustomResyncConfig(s.resync), informers.WithTransform(s.transform), informers.WithInformerName(s.name))
	},
	"safeinformer": func(client kubernetes.Interface, s settings) informers.SharedInformerFactory {
		return kube.NewSharedInformerFactoryWithOptions(client, 0,
			kube.WithCustomResyncConfig(s.resync), kube.WithTransform(s.transform), kube.WithInformerName(s.name))
	},
}

var podType, nodeType = reflect.TypeFor[*corev1.Pod](), reflect.TypeFor[*corev1.Node]()

// subject is a factory on a fake that holds the Pod shop/till.
type subject struct {
	*testing.T
	informers.SharedInformerFactory
	client *fake.Clientset
	build  func(kubernetes.Interface, settings) informers.SharedInformerFactory
}

func pod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func on(t *testing.T, implementation string, test func(*subject)) {
	t.Run(implementation, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &subject{T: t, client: fake.NewSimpleClientset(pod("shop", "till")), build: factories[implementation]}
			s.SharedInformerFactory = s.build(s.client, settings{})
			t.Cleanup(func() { s.Shutdown() })
			test(s)
		})
	})
}

func both(t *testing.T, test func(*subject)) {
	for implementation := range factories {
		on(t, implementation, test)
	}
}

// differ checks what a scenario gives on each factory, and that docs/differences.md has the row.
func differ(t *testing.T, row, theirs, ours string, scenario func(*subject) string) {
	t.Run(row, func(t *testing.T) {
		expectRow(t, row)
		for implementation, want := range map[string]string{"client-go": theirs, "safeinformer": ours} {
			on(t, implementation, func(s *subject) { s.expect("the outcome", scenario(s), want) })
		}
	})
}

func expectRow(t *testing.T, row string) {
	page, err := os.ReadFile("../../docs/differences.md")
	must(t, err)
	if !strings.Contains(string(page), "\n| "+row+" |") {
		t.Errorf("docs/differences.md has no row %q", row)
	}
}

func (s *subject) expect(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// start returns once the bubble is idle, and so does stop.
func (s *subject) start() (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	s.Cleanup(cancel)
	s.StartWithContext(ctx)
	synctest.Wait()
	return func() { cancel(); synctest.Wait() }
}

func (s *subject) pods() cache.SharedIndexInformer { return s.Core().V1().Pods().Informer() }

// actions returns what the fake was asked since the last time.
func (s *subject) actions() string {
	var all []string
	for _, action := range s.client.Actions() {
		all = append(all, action.GetVerb()+" "+action.GetResource().Resource)
	}
	s.client.ClearActions()
	return strings.Join(all, ", ")
}

func (s *subject) failLists() {
	s.client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("out of order")
	})
}

// failedWaitNames says whether the error of a minute's wait has a cause in it.
func (s *subject) failedWaitNames(cause string) string {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	return fmt.Sprint("named: ", strings.Contains(fmt.Sprint(s.WaitForCacheSyncWithContext(ctx).Err), cause))
}

func TestOnlyInformerAndListerRegister(t *testing.T) {
	both(t, func(s *subject) {
		s.Core().V1().Nodes()
		s.Core().V1().Pods().Lister()
		s.expect("before Start", s.WaitForCacheSync(nil), map[reflect.Type]bool{})
		s.start()
		s.expect("actions", s.actions(), "list pods, watch pods")
		s.Core().V1().Nodes().Informer()
		s.expect("after Start", s.WaitForCacheSync(nil), map[reflect.Type]bool{podType: true})
	})
}

func TestEachStartTakesWhatIsNew(t *testing.T) {
	both(t, func(s *subject) {
		pods := s.pods()
		s.start()
		nodes := s.Core().V1().Nodes().Informer()
		stopNodes := s.start()
		s.start()
		s.expect("actions", s.actions(), "list pods, watch pods, list nodes, watch nodes")
		s.expect("synced", s.WaitForCacheSync(nil), map[reflect.Type]bool{podType: true, nodeType: true})
		stopNodes()
		s.expect("stopped", []bool{pods.IsStopped(), nodes.IsStopped()}, []bool{false, true})
	})
}

func TestOptionsReachACallersInformer(t *testing.T) {
	both(t, func(s *subject) {
		s.SharedInformerFactory = s.build(s.client, settings{
			resync: map[metav1.Object]time.Duration{&corev1.Pod{}: time.Minute},
			transform: func(obj any) (any, error) {
				obj.(*corev1.Pod).Spec.NodeName += "x"
				return obj, nil
			},
		})
		var periods []time.Duration
		construct := func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
			periods = append(periods, resync)
			return coreinformers.NewPodInformer(client, "shop", resync, cache.Indexers{})
		}
		s.InformerFor(&corev1.Pod{}, construct)
		s.InformerFor(&corev1.Pod{}, construct)
		var updated []string
		_, err := s.pods().AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, obj any) { updated = append(updated, obj.(*corev1.Pod).Spec.NodeName) }})
		must(s.T, err)
		s.start()
		time.Sleep(90 * time.Second)
		synctest.Wait()
		s.expect("the constructor's calls", periods, []time.Duration{time.Minute})
		s.expect("resyncs", updated, []string{"x"})
	})
}

func TestAFailedWaitHasTheContextsCause(t *testing.T) {
	both(t, func(s *subject) {
		s.failLists()
		s.pods()
		s.Core().V1().Nodes().Informer()
		s.start()
		cause := errors.New("out of patience")
		ctx, cancel := context.WithTimeoutCause(s.Context(), time.Second, cause)
		defer cancel()
		result := s.WaitForCacheSyncWithContext(ctx)
		s.expect("synced", result.Synced, map[reflect.Type]bool{podType: false, nodeType: true})
		s.expect("the cause", errors.Is(result.AsError(), cause), true)
	})
}

func TestShutdownWaitsAndIsFinal(t *testing.T) {
	both(t, func(s *subject) {
		s.pods()
		stop, returned := s.start(), make(chan bool, 2)
		for range 2 {
			go func() { s.Shutdown(); returned <- true }()
		}
		time.Sleep(time.Hour)
		s.expect("while running", len(returned), 0)
		stop()
		s.expect("after the stop", len(returned), 2)

		s.actions()
		s.Core().V1().Nodes().Informer()
		s.start()
		s.expect("a later Start", s.actions(), "")
	})
}

func TestTheNameIsSpentOnceAndReleasedByShutdown(t *testing.T) {
	both(t, func(s *subject) {
		name, err := cache.NewInformerName(s.Name())
		must(s.T, err)
		s.SharedInformerFactory = s.build(s.client, settings{name: name})
		s.pods()
		s.expect("a second grant", name.WithResource(corev1.SchemeGroupVersion.WithResource("pods")).Reserved(), false)
		s.start()()
		_, err = cache.NewInformerName(s.Name())
		s.expect("taken after a stop", err != nil, true)
		s.Shutdown()
		name, err = cache.NewInformerName(s.Name())
		must(s.T, err)
		name.Release()
	})
}

func TestDifferencesInTheFactory(t *testing.T) {
	differ(t, "`Start` on a stopped factory", "stopped: true, keys: [shop/till]", "stopped: false, keys: []", func(s *subject) string {
		s.pods()
		s.start()()
		must(s.T, s.client.CoreV1().Pods("shop").Delete(s.Context(), "till", metav1.DeleteOptions{}))
		s.start()
		return fmt.Sprint("stopped: ", s.pods().IsStopped(), ", keys: ", s.pods().GetStore().ListKeys())
	})
	differ(t, "Queued notifications at a stop", "[till]", "[till queued]", func(s *subject) string {
		var names []string
		_, err := s.pods().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
			names = append(names, obj.(*corev1.Pod).Name)
			time.Sleep(time.Second)
		}})
		must(s.T, err)
		stop := s.start()
		must(s.T, s.client.Tracker().Add(pod("shop", "queued")))
		synctest.Wait()
		stop()
		time.Sleep(time.Minute)
		s.start()
		return fmt.Sprint(names)
	})
	differ(t, "Adding a handler or indexer to a stopped factory", "false false", "true true", func(s *subject) string {
		s.pods()
		s.start()()
		_, err := s.pods().AddEventHandler(cache.ResourceEventHandlerFuncs{})
		return fmt.Sprint(err == nil, s.pods().AddIndexers(cache.Indexers{"x": cache.MetaNamespaceIndexFunc}) == nil)
	})
	differ(t, "A registration's `ShutdownChan`", "closed", "open", func(s *subject) string {
		registration, err := s.pods().AddEventHandler(cache.ResourceEventHandlerFuncs{})
		must(s.T, err)
		s.start()()
		select {
		case <-apitest.ShutdownChan(s.T, registration):
			return "closed"
		default:
			return "open"
		}
	})
	waitAMinute := func(s *subject) (time.Duration, error) {
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		err := s.WaitForCacheSyncWithContext(ctx).Err
		return time.Since(began), err
	}
	differ(t, "`WaitForCacheSync` after a restart", "0s true", "1m0s false", func(s *subject) string {
		s.pods()
		s.start()()
		s.failLists()
		s.start()
		waited, err := waitAMinute(s)
		return fmt.Sprint(waited, err == nil)
	})
	differ(t, "`WaitForCacheSync` when the informers stop unsynced", "1m0s false", "0s false", func(s *subject) string {
		s.failLists()
		s.pods()
		s.start()()
		waited, err := waitAMinute(s)
		return fmt.Sprint(waited, err == nil)
	})
	differ(t, "`SyncResult.Err`", "explains: false", "explains: true", func(s *subject) string {
		s.failLists()
		s.pods()
		s.start()
		_, err := waitAMinute(s)
		return fmt.Sprint("explains: ", strings.Contains(fmt.Sprint(err), "out of order"))
	})
	differ(t, "`InformerFor`, if the constructor builds client-go's informer", "client-go's: true", "client-go's: false", func(s *subject) string {
		var built reflect.Type
		got := s.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			informer := cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, nil)
			built = reflect.TypeOf(informer)
			return informer
		})
		return fmt.Sprint("client-go's: ", reflect.TypeOf(got) == built)
	})
	differ(t, "A second `Shutdown`", "the name is free: true", "the name is free: false", func(s *subject) string {
		name, err := cache.NewInformerName("shared")
		must(s.T, err)
		s.SharedInformerFactory = s.build(s.client, settings{name: name})
		s.Shutdown()
		next, err := cache.NewInformerName("shared")
		must(s.T, err)
		defer next.Release()
		s.Shutdown()
		_, err = cache.NewInformerName("shared")
		return fmt.Sprint("the name is free: ", err == nil)
	})
}
