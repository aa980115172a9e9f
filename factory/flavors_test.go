package factory_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientdynamic "k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/metadata"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// anyFactory is what generated and dynamic factories have in common.
type anyFactory interface {
	factory.Lifecycle
	StartWithContext(context.Context)
	Shutdown()
}

// flavor is one sort of factory, with one kind.
type flavor struct {
	// kind names it to factory.For.
	kind  runtime.Object
	build func(...factory.Option) (anyFactory, cache.SharedIndexInformer)
	// convert returns an object of the informer's type, with the cactus's metadata.
	convert func(*gardenv1.Cactus) runtime.Object
}

func generatedFlavor(client versioned.Interface) flavor {
	return flavor{
		kind: &gardenv1.Cactus{},
		build: func(options ...factory.Option) (anyFactory, cache.SharedIndexInformer) {
			f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, options...)
			return f, f.Garden().V1().Cacti().Informer()
		},
		convert: func(c *gardenv1.Cactus) runtime.Object { return c },
	}
}

func kubeFlavor(client kubernetes.Interface) flavor {
	return flavor{
		kind: &corev1.ConfigMap{},
		build: func(options ...factory.Option) (anyFactory, cache.SharedIndexInformer) {
			f := kube.NewSharedInformerFactoryWithOptions(client, 0, options...)
			return f, f.Core().V1().ConfigMaps().Informer()
		},
		convert: func(c *gardenv1.Cactus) runtime.Object { return &corev1.ConfigMap{ObjectMeta: c.ObjectMeta} },
	}
}

func dynamicFlavor(client clientdynamic.Interface) flavor {
	return flavor{
		kind: factory.Resource(cactiResource),
		build: func(options ...factory.Option) (anyFactory, cache.SharedIndexInformer) {
			f := dynamic.NewDynamicSharedInformerFactory(client, 0, options...)
			return f, f.ForResource(cactiResource).Informer()
		},
		convert: func(c *gardenv1.Cactus) runtime.Object {
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(c)
			check(err)
			return &unstructured.Unstructured{Object: fields}
		},
	}
}

func metadataFlavor(server *apitest.Server) flavor {
	rewrite(server, "Cactus", "PartialObjectMetadata", "garden.example.com", "meta.k8s.io")
	return flavor{
		kind: factory.Resource(cactiResource),
		build: func(options ...factory.Option) (anyFactory, cache.SharedIndexInformer) {
			f := dynamic.NewMetadataSharedInformerFactory(metadata.NewForConfigOrDie(server.Config()), 0, options...)
			return f, f.ForResource(cactiResource).Informer()
		},
		convert: func(c *gardenv1.Cactus) runtime.Object { return meta.AsPartialObjectMetadata(c) },
	}
}

func rewrite(server *apitest.Server, oldNew ...string) {
	replacer := strings.NewReplacer(oldNew...)
	server.Rewrite(func(body []byte) []byte { return []byte(replacer.Replace(string(body))) })
}

// cactiAsConfigMaps is a server that serves its cacti as ConfigMaps.
type cactiAsConfigMaps struct{ *apitest.Server }

func (s cactiAsConfigMaps) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Path = path.Join(path.Dir(r.URL.Path), "cacti")
	return s.Server.RoundTrip(r)
}

func (s cactiAsConfigMaps) clientset() kubernetes.Interface {
	rewrite(s.Server, "Cactus", "ConfigMap", "garden.example.com/v1", "v1")
	config := s.Config()
	config.Transport = s
	return kubernetes.NewForConfigOrDie(config)
}

// cluster is a server or a fake, with a flavor of factory on it.
type cluster struct {
	*testing.T
	flavor
	// server makes the objects. If there is a tracker, they are copied there.
	server   *apitest.Server
	tracker  clienttesting.ObjectTracker
	resource schema.GroupVersionResource
	// revoked is the namespace that gets a 403, if any.
	revoked   atomic.Pointer[string]
	insideFor bool
}

type fakeClient interface {
	Tracker() clienttesting.ObjectTracker
	PrependReactor(verb, resource string, reaction clienttesting.ReactionFunc)
}

func (c *cluster) useFake(client fakeClient, resource schema.GroupVersionResource, f flavor) flavor {
	c.tracker, c.resource = client.Tracker(), resource
	client.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return c.isRevoked(action.GetNamespace()), nil, forbidden
	})
	return f
}

func (c *cluster) isRevoked(namespace string) bool {
	revoked := c.revoked.Load()
	return revoked != nil && *revoked == namespace
}

var flavors = map[string]func(*cluster) flavor{
	"generated": func(c *cluster) flavor { return generatedFlavor(c.server.Clientset()) },
	"kube":      func(c *cluster) flavor { return kubeFlavor(cactiAsConfigMaps{c.server}.clientset()) },
	"dynamic":   func(c *cluster) flavor { return dynamicFlavor(clientdynamic.NewForConfigOrDie(c.server.Config())) },
	"metadata":  func(c *cluster) flavor { return metadataFlavor(c.server) },
	"generated on a fake": func(c *cluster) flavor {
		client := fake.NewSimpleClientset()
		return c.useFake(client, cactiResource, generatedFlavor(client))
	},
	"kube on a fake": func(c *cluster) flavor {
		client := kubefake.NewSimpleClientset()
		return c.useFake(client, corev1.SchemeGroupVersion.WithResource("configmaps"), kubeFlavor(client))
	},
	"dynamic on a fake": func(c *cluster) flavor {
		client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{cactiResource: "CactusList"})
		return c.useFake(client, cactiResource, dynamicFlavor(client))
	},
}

// inEveryFlavor runs test on an empty cluster of each flavor, with its options inside For and not.
func inEveryFlavor(t *testing.T, test func(*cluster)) {
	t.Helper()
	for name, newFlavor := range flavors {
		for _, insideFor := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/inside For=%t", name, insideFor), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := &cluster{T: t, server: apitest.New(), insideFor: insideFor}
					c.server.Intercept(func(r apitest.Request) (*http.Response, error) {
						if c.isRevoked(r.Namespace()) {
							return apitest.Failure(forbidden), nil
						}
						return nil, nil
					})
					c.flavor = newFlavor(c)
					test(c)
				})
			})
		}
	}
}

func (c *cluster) place(option factory.Option) factory.Option {
	if c.insideFor {
		return factory.For(c.kind, option)
	}
	return option
}

// put creates or updates an object, and returns the reply. On a fake, that has no version.
func (c *cluster) put(key string, water int32) metav1.Object {
	c.Helper()
	existed := c.server.Get(key) != nil
	c.server.Put(key, water)
	written := c.server.Get(key)
	if c.tracker != nil {
		written.ResourceVersion = ""
		if existed {
			must(c.T, c.tracker.Update(c.resource, c.convert(written), written.Namespace))
		} else {
			must(c.T, c.tracker.Create(c.resource, c.convert(written), written.Namespace))
		}
	}
	return c.convert(written).(metav1.Object)
}

func (c *cluster) delete(key string) {
	c.Helper()
	c.server.Delete(key)
	if c.tracker != nil {
		must(c.T, c.tracker.Delete(c.resource, path.Dir(key), path.Base(key)))
	}
}

// replica is a running factory on a cluster.
type replica struct {
	*cluster
	factory  anyFactory
	informer cache.SharedIndexInformer
	// deletes has "left" or "deleted", and the key, for each that its handler gets.
	deletes chan string
}

// run starts a factory, which must sync with no time passing.
func (c *cluster) run(option factory.Option) *replica {
	c.Helper()
	r := &replica{cluster: c, deletes: make(chan string, 100)}
	r.factory, r.informer = c.build(c.place(option), factory.LeftScopeAsDelete(true))
	_, err := r.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) {
		key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
		check(err)
		r.deletes <- map[bool]string{true: "left ", false: "deleted "}[factory.LeftScope(obj)] + key
	}})
	must(c.T, err)
	c.Cleanup(r.factory.Shutdown)
	r.factory.StartWithContext(c.Context())
	synctest.Wait()
	if status := r.factory.InformerStatus(); !r.informer.HasSynced() || !status.Ready {
		c.Fatalf("not synced and ready:\n%v", status)
	}
	return r
}

func (r *replica) reload(option factory.Option) {
	r.Helper()
	must(r.T, r.factory.Reload(within(r.T, time.Second), r.place(option)))
}

func (r *replica) expectKeys(want ...string) {
	r.Helper()
	apitest.Equal(r.T, "keys", keysOf(r.informer), want...)
}

func (r *replica) expectDeletes(want ...string) {
	r.Helper()
	synctest.Wait()
	var got []string
	for len(r.deletes) > 0 {
		got = append(got, <-r.deletes)
	}
	apitest.Equal(r.T, "deletes", got, want...)
}
