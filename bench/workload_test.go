package bench

import (
	"bytes"
	"context"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	examplescheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// objects is the size of a collection, unless a benchmark says otherwise.
const objects = 10_000

type object interface {
	runtime.Object
	metav1.Object
}

type impl string

const (
	stock impl = "client-go"
	safe  impl = "safeinformer"
)

// compare runs a benchmark on both implementations, the baseline first.
func compare(b *testing.B, run func(*testing.B, impl)) {
	for _, i := range []impl{stock, safe} {
		b.Run("impl="+string(i), func(b *testing.B) { run(b, i) })
	}
}

// workload is a kind in one encoding.
type workload struct {
	name      string
	mediaType string
	kind      schema.GroupVersionKind
	scheme    *runtime.Scheme
	codecs    runtime.NegotiatedSerializer
	newObject func(n, of int) object
	// connect builds a client, and returns how to build informers on it.
	connect func(*rest.Config, impl) func() subject
}

var (
	podsJSON     = pods("json", runtime.ContentTypeJSON)
	podsProtobuf = pods("protobuf", runtime.ContentTypeProtobuf)
	cacti        = workload{
		name: "kind=Cactus/format=json", mediaType: runtime.ContentTypeJSON, kind: gardenv1.SchemeGroupVersion.WithKind("Cactus"),
		scheme: examplescheme.Scheme, codecs: examplescheme.Codecs.WithoutConversion(), newObject: newCactus, connect: connectCacti,
	}
	workloads = []workload{podsJSON, cacti, podsProtobuf}
)

func pods(format, mediaType string) workload {
	return workload{
		name: "kind=Pod/format=" + format, mediaType: mediaType, kind: corev1.SchemeGroupVersion.WithKind("Pod"),
		scheme: kubescheme.Scheme, codecs: kubescheme.Codecs.WithoutConversion(), newObject: newPod, connect: connectPods,
	}
}

func (w workload) empty(b *testing.B, suffix string) runtime.Object {
	obj, err := w.scheme.New(w.kind.GroupVersion().WithKind(w.kind.Kind + suffix))
	must(b, err)
	return obj
}

func (w workload) format() runtime.SerializerInfo {
	format, _ := runtime.SerializerInfoForMediaType(w.codecs.SupportedMediaTypes(), w.mediaType)
	return format
}

func (w workload) encode(b *testing.B, obj runtime.Object) []byte {
	data, err := runtime.Encode(w.codecs.EncoderForVersion(w.format().Serializer, w.kind.GroupVersion()), obj)
	must(b, err)
	return data
}

func (w workload) event(b *testing.B, eventType watch.EventType, obj runtime.Object) []byte {
	stream := w.format().StreamSerializer
	envelope, err := runtime.Encode(stream.Serializer, &metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: w.encode(b, obj)}})
	must(b, err)
	var framed bytes.Buffer
	_, err = stream.NewFrameWriter(&framed).Write(envelope)
	must(b, err)
	return framed.Bytes()
}

// subject is an informer that has yet to be started.
type subject struct {
	informer cache.SharedIndexInformer
	start    func(context.Context)
	// join waits for the informer's goroutines.
	join func()
	// lifecycle is nil for client-go.
	lifecycle factory.Lifecycle
}

func connectPods(config *rest.Config, i impl) func() subject {
	client := kubernetes.NewForConfigOrDie(config)
	return func() subject {
		var f informers.SharedInformerFactory
		if i == stock {
			f = informers.NewSharedInformerFactory(client, 0)
		} else {
			f = kube.NewSharedInformerFactory(client, 0)
		}
		lifecycle, _ := f.(factory.Lifecycle)
		return subject{f.Core().V1().Pods().Informer(), f.StartWithContext, f.Shutdown, lifecycle}
	}
}

func connectCacti(config *rest.Config, i impl) func() subject {
	client := versioned.NewForConfigOrDie(config)
	return func() subject {
		if i == safe {
			f := externalversions.NewSharedInformerFactory(client, 0)
			return subject{f.Garden().V1().Cacti().Informer(), f.StartWithContext, f.Shutdown, f}
		}
		// This is the informer that informer-gen would build.
		return alone(cache.NewSharedIndexInformer(
			cache.NewListWatchFromClient(client.GardenV1().RESTClient(), "cacti", metav1.NamespaceAll, fields.Everything()),
			&gardenv1.Cactus{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
	}
}

// alone runs an informer that has no factory.
func alone(informer cache.SharedIndexInformer) subject {
	var running sync.WaitGroup
	start := func(ctx context.Context) { running.Go(func() { informer.RunWithContext(ctx) }) }
	return subject{informer: informer, start: start, join: running.Wait}
}

// run starts the informer with one handler, and returns when that has had size adds.
func (s subject) run(b *testing.B, size int) (handler *counter, stop func()) {
	handler = s.handle(b, size)
	ctx, cancel := context.WithCancel(b.Context())
	s.start(ctx)
	handler.wait(b)
	return handler, func() {
		cancel()
		s.join()
	}
}

func (s subject) handle(b *testing.B, adds int) *counter {
	handler := newCounter(adds)
	_, err := s.informer.AddEventHandler(handler)
	must(b, err)
	return handler
}
