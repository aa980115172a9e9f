package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	safedynamic "github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/kube"
	nfdclient "github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
	safenfd "github.com/safeinformer/safeinformer/hack/internal/nfd/safe"
	stocknfd "github.com/safeinformer/safeinformer/hack/internal/nfd/stock"
)

// startable is what all factories have, client-go's too.
type startable interface {
	Start(stopCh <-chan struct{})
	Shutdown()
}

// side is one implementation's informers for the churned kinds.
type side struct {
	factories []startable
	informer  func(schema.GroupVersionResource) cache.SharedIndexInformer
}

type sideBuilder func(c *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side

func typedSide(c *cluster, builtIn informers.SharedInformerFactory, custom startable, features cache.SharedIndexInformer) side {
	return side{[]startable{builtIn, custom}, func(resource schema.GroupVersionResource) cache.SharedIndexInformer {
		if resource.Group != "" {
			return features
		}
		generic, err := builtIn.ForResource(resource)
		must(c.T, err)
		return generic.Informer()
	}}
}

// inJSON is for custom resources, which have no other encoding.
func inJSON(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeJSON
	return config
}

func theirTyped(c *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	custom := stocknfd.NewSharedInformerFactoryWithOptions(nfdclient.NewForConfigOrDie(inJSON(config)), 0, stocknfd.WithTweakListOptions(tweak))
	return typedSide(c, informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, informers.WithTweakListOptions(tweak)),
		custom, custom.Nfd().V1alpha1().NodeFeatures().Informer())
}

func ourTyped(c *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	custom := safenfd.NewSharedInformerFactoryWithOptions(nfdclient.NewForConfigOrDie(inJSON(config)), 0, safenfd.WithTweakListOptions(tweak))
	return typedSide(c, kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, kube.WithTweakListOptions(tweak)),
		custom, custom.Nfd().V1alpha1().NodeFeatures().Informer())
}

func untypedSide(f metadatainformer.SharedInformerFactory) side {
	return side{[]startable{f}, func(resource schema.GroupVersionResource) cache.SharedIndexInformer {
		return f.ForResource(resource).Informer()
	}}
}

func theirDynamic(_ *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	return untypedSide(dynamicinformer.NewFilteredDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0, "", tweak))
}

func ourDynamic(c *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	f, err := safedynamic.NewDynamicForConfig(config, 0, safedynamic.WithTweakListOptions(tweak))
	must(c.T, err)
	return untypedSide(f)
}

func theirMetadata(_ *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	return untypedSide(metadatainformer.NewFilteredSharedInformerFactory(metadata.NewForConfigOrDie(config), 0, "", tweak))
}

func ourMetadata(_ *cluster, config *rest.Config, tweak func(*metav1.ListOptions)) side {
	return untypedSide(safedynamic.NewFilteredMetadataSharedInformerFactory(metadata.NewForConfigOrDie(config), 0, "", tweak))
}

// witness keeps every object that an informer hands to a handler.
type witness struct {
	cache.SharedIndexInformer
	mu    sync.Mutex
	calls []witnessed
}

type witnessed struct {
	Verb   string
	Object any
}

func (w *witness) note(verb string, obj any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, witnessed{verb, obj})
}

func (w *witness) OnAdd(obj any, _ bool) { w.note("add", obj) }
func (w *witness) OnUpdate(_, obj any)   { w.note("update", obj) }
func (w *witness) OnDelete(obj any)      { w.note("delete", obj) }

// takeUpTo waits for a call about the named object, and returns the calls since the last time.
func (w *witness) takeUpTo(c *cluster, name string) (calls []witnessed) {
	c.eventually("a handler has "+name, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		calls, w.calls = append(calls, w.calls...), nil
		return slices.ContainsFunc(calls, func(call witnessed) bool {
			obj, ok := call.Object.(metav1.Object)
			return ok && obj.GetName() == name
		})
	})
	return calls
}

func (w *witness) contents() map[string]any {
	byKey := map[string]any{}
	for _, key := range w.GetStore().ListKeys() {
		byKey[key], _, _ = w.GetStore().GetByKey(key)
	}
	return byKey
}

// witnessAll starts the side, and returns a witness for each kind once it has its first list.
func (s side) witnessAll(c *cluster) (all []*witness) {
	var synced []cache.DoneChecker
	for _, kind := range churnedKinds {
		w := &witness{SharedIndexInformer: s.informer(kind.resource)}
		registration, err := w.AddEventHandler(w)
		must(c.T, err)
		all, synced = append(all, w), append(synced, registration.HasSyncedChecker())
	}
	for _, f := range s.factories {
		f.Start(c.ctx.Done())
		c.Cleanup(f.Shutdown)
	}
	if !cache.WaitFor(c.ctx, "", synced...) {
		c.Fatal("the informers did not sync")
	}
	for _, w := range all {
		w.mu.Lock()
		w.calls = nil
		w.mu.Unlock()
	}
	return all
}

func (s side) restart(c *cluster) {
	for _, f := range s.factories {
		must(c.T, f.(factory.Lifecycle).Stop(c.ctx))
		f.Start(c.ctx.Done())
		must(c.T, f.(factory.Lifecycle).WaitForFresh(c.ctx))
	}
}

// wholeBytes saves cmp from walking a Secret byte by byte.
var wholeBytes = cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })

func TestOurCacheEqualsClientGosUnderChurn(t *testing.T) {
	writes := 24
	if os.Getenv("SOAK") != "" {
		writes = 500
	}
	for name, tc := range map[string]struct {
		mediaType    string
		theirs, ours sideBuilder
	}{
		"typed in JSON":     {runtime.ContentTypeJSON, theirTyped, ourTyped},
		"typed in protobuf": {runtime.ContentTypeProtobuf, theirTyped, ourTyped},
		"dynamic":           {runtime.ContentTypeJSON, theirDynamic, ourDynamic},
		"metadata":          {runtime.ContentTypeProtobuf, theirMetadata, ourMetadata},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, backends[1], func(c *cluster) {
				churners := newChurners(c)
				must(t, churn(churners, 10, c.namespace+"-listed"))

				var watched sync.Map // the media type of the replies to our watches, by resource
				build := func(builder sideBuilder, config *rest.Config) side {
					config.ContentType = tc.mediaType
					return builder(c, config, func(options *metav1.ListOptions) { options.LabelSelector = churnLabel + "=" + c.namespace })
				}
				ourSide := build(tc.ours, notingWatches(c.Config(), &watched))
				theirs, ours := build(tc.theirs, c.Config()).witnessAll(c), ourSide.witnessAll(c)
				compare := func(n int, when string, options ...cmp.Option) {
					expect(t, churnedKinds[n].resource.Resource+" "+when, ours[n].contents(), theirs[n].contents(), append(options, wholeBytes)...)
					if got, want := len(ours[n].contents()), len(churners[n].live); got <= want {
						t.Errorf("%s, a cache has %d objects; the server has over %d", when, got, want)
					}
				}
				for n := range churnedKinds {
					compare(n, "as listed")
				}

				last := c.namespace + "-watched"
				must(t, churn(churners, writes, last))
				for n, kind := range churnedKinds {
					expect(t, "calls for "+kind.resource.Resource, ours[n].takeUpTo(c, last), theirs[n].takeUpTo(c, last), wholeBytes)
					compare(n, "as watched")
					got, _ := watched.Load(kind.resource.Resource)
					if mediaType, _ := got.(string); kind.resource.Group == "" && !strings.HasPrefix(mediaType, tc.mediaType) {
						t.Errorf("%s were watched in %q", kind.resource.Resource, mediaType)
					}
				}

				last = c.namespace + "-restarted"
				done := make(chan error, 1)
				go func() { done <- churn(churners, writes, last) }()
				for len(done) == 0 {
					ourSide.restart(c)
				}
				must(t, <-done)
				for n := range churnedKinds {
					theirs[n].takeUpTo(c, last)
					ours[n].takeUpTo(c, last)
					// A restart may list, and in client-go too the TypeMeta depends on that.
					compare(n, "after restarts", cmpopts.IgnoreTypes(metav1.TypeMeta{}))
				}
			})
		})
	}
}

type watchNoter struct {
	next       http.RoundTripper
	mediaTypes *sync.Map
}

func notingWatches(config *rest.Config, mediaTypes *sync.Map) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchNoter{next, mediaTypes} })
	return config
}

func (w watchNoter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") {
		w.mediaTypes.Store(path.Base(request.URL.Path), response.Header.Get("Content-Type"))
	}
	return response, err
}
