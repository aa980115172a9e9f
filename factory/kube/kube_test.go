package kube_test

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// requestAll calls Informer on every accessor that client-go's interface has.
func requestAll(f informers.SharedInformerFactory) (count int) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		if kind, ok := v.Interface().(interface {
			Informer() cache.SharedIndexInformer
		}); ok {
			kind.Informer()
			count++
			return
		}
		for i := range v.NumMethod() {
			if t := v.Method(i).Type(); t.NumIn() == 0 && t.NumOut() == 1 && t.Out(0).Kind() == reflect.Interface {
				walk(v.Method(i).Call(nil)[0])
			}
		}
	}
	walk(reflect.ValueOf(&f).Elem())
	return count
}

// request is what a server would act on.
type request struct{ Accept, Selector string }

// silentServer notes each request, by its path, and never answers.
type silentServer struct {
	mu       sync.Mutex
	requests map[string]request
}

func (s *silentServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.requests[r.URL.Path] = request{r.Header.Get("Accept"), r.URL.Query().Get("labelSelector")}
	s.mu.Unlock()
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// firstRequests returns what the informers of all kinds ask for.
func firstRequests(t *testing.T, contentType string, build func(kubernetes.Interface) informers.SharedInformerFactory) map[string]request {
	server := &silentServer{requests: map[string]request{}}
	synctest.Test(t, func(t *testing.T) {
		config := &rest.Config{Host: "http://server.invalid", Transport: server, QPS: -1}
		config.ContentType = contentType
		f := build(kubernetes.NewForConfigOrDie(config))
		count := requestAll(f)
		ctx, cancel := context.WithCancel(t.Context())
		f.StartWithContext(ctx)
		synctest.Wait()
		cancel()
		f.Shutdown()
		synctest.Wait()
		if len(server.requests) != count {
			t.Errorf("%d informers asked for %d collections", count, len(server.requests))
		}
	})
	return server.requests
}

func TestEveryKindAsksForWhatClientGoDoes(t *testing.T) {
	tweak := func(options *metav1.ListOptions) { options.LabelSelector = "app=till" }
	for contentType, accept := range map[string]string{"": runtime.ContentTypeProtobuf, runtime.ContentTypeJSON: runtime.ContentTypeJSON} {
		want := firstRequests(t, contentType, func(client kubernetes.Interface) informers.SharedInformerFactory {
			return informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace("shop"), informers.WithTweakListOptions(tweak))
		})
		got := firstRequests(t, contentType, func(client kubernetes.Interface) informers.SharedInformerFactory {
			return kube.NewSharedInformerFactoryWithOptions(client, 0, kube.WithNamespace("shop"), kube.WithTweakListOptions(tweak))
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with the content type %q (-client-go +ours):\n%s", contentType, diff)
		}
		if pods := got["/api/v1/namespaces/shop/pods"]; !strings.HasPrefix(pods.Accept, accept) {
			t.Errorf("with the content type %q, Pods are asked for as %+v", contentType, pods)
		}
	}
}

// resources returns the example of each resource that client-go has an informer for.
func resources(t *testing.T) map[schema.GroupVersionResource]runtime.Object {
	stock := informers.NewSharedInformerFactory(nil, 0)
	byInformer := map[cache.Indexer]runtime.Object{}
	count := requestAll(stock)
	for _, goType := range scheme.Scheme.AllKnownTypes() {
		example := reflect.New(goType).Interface().(runtime.Object)
		if informer := stock.InformerFor(example, bareInformer); informer.GetIndexer().GetIndexers()[cache.NamespaceIndex] != nil {
			byInformer[informer.GetIndexer()] = example
		}
	}

	examples := map[schema.GroupVersionResource]runtime.Object{}
	paths := firstRequests(t, "", func(client kubernetes.Interface) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactory(client, 0)
	})
	for path := range paths {
		parts := strings.Split(strings.Replace(path, "/api/", "/apis//", 1), "/")
		resource := schema.GroupVersionResource{Group: parts[2], Version: parts[3], Resource: parts[4]}
		generic, err := stock.ForResource(resource)
		if err != nil {
			t.Fatal(err)
		}
		examples[resource] = byInformer[generic.Informer().GetIndexer()]
	}
	if len(examples) != count || count < 100 {
		t.Fatalf("found %d resources for %d accessors", len(examples), count)
	}
	return examples
}

func bareInformer(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(&cache.ListWatch{}, nil, 0, cache.Indexers{})
}

func TestEveryResourceOfClientGoGetsOurInformer(t *testing.T) {
	byAccessor, byResource := kube.NewSharedInformerFactory(nil, 0), kube.NewSharedInformerFactory(nil, 0)
	requestAll(byAccessor)
	for resource, example := range resources(t) {
		for name, f := range map[string]kube.SharedInformerFactory{"its accessor": byAccessor, "ForResource": byResource} {
			generic, err := f.ForResource(resource)
			if err != nil {
				t.Fatalf("%v: add its methods to methods.go", err)
			}
			informer := f.InformerFor(example, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
				t.Errorf("%v is not shared as %T", resource, example)
				return bareInformer(client, resync)
			})
			if pkg := reflect.TypeOf(informer).Elem().PkgPath(); !strings.Contains(pkg, "safeinformer") {
				t.Errorf("through %s, %v gets an informer from %s", name, resource, pkg)
			}
			if indexes := slices.Collect(maps.Keys(generic.Informer().GetIndexer().GetIndexers())); !slices.Equal(indexes, []string{cache.NamespaceIndex}) {
				t.Errorf("through %s, %v has the indexes %v", name, resource, indexes)
			}
		}
	}
}

func TestForResourceFailsAsClientGoDoes(t *testing.T) {
	failures := func(f informers.SharedInformerFactory) []string {
		unknown, unknownErr := f.ForResource(corev1.SchemeGroupVersion.WithResource("teapots"))
		pods, err := f.ForResource(corev1.SchemeGroupVersion.WithResource("pods"))
		if unknown != nil || unknownErr == nil || err != nil {
			t.Fatalf("teapots: %v, %v; pods: %v", unknown, unknownErr, err)
		}
		_, missing := pods.Lister().ByNamespace("shop").Get("till")
		return []string{unknownErr.Error(), missing.Error()}
	}
	if diff := cmp.Diff(failures(informers.NewSharedInformerFactory(nil, 0)), failures(kube.NewSharedInformerFactory(nil, 0))); diff != "" {
		t.Errorf("(-client-go +ours):\n%s", diff)
	}
}

func TestACallersConstructorIsNotReplaced(t *testing.T) {
	f := kube.NewSharedInformerFactory(nil, 0)
	f.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, cache.Indexers{"mine": cache.MetaNamespaceIndexFunc})
	})
	if indexers := f.Core().V1().Pods().Informer().GetIndexer().GetIndexers(); indexers["mine"] == nil {
		t.Errorf("the accessor's informer is not the caller's: it has the indexes %v", indexers)
	}
}
