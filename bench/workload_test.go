package bench

import (
	"bytes"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	examplescheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
)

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
	// scheme is nil for a kind that has no Go type.
	scheme *runtime.Scheme
	codecs runtime.NegotiatedSerializer
	// objects returns a collection in the order of its list.
	objects func(size int) []object
	// update returns an object after a typical write.
	update  func(obj object, version int) object
	connect connector
}

var (
	podsJSON         = pods("json", runtime.ContentTypeJSON)
	podsProtobuf     = pods("protobuf", runtime.ContentTypeProtobuf)
	distinctPods     = podsProtobuf.of(collect(population.Distinct))
	shuffledPods     = podsProtobuf.of(func(size int) []object { return shuffle(podsProtobuf.objects(size)) })
	unstructuredPods = podsJSON.through(connectDynamic(corev1.SchemeGroupVersion.WithResource("pods")))
	nodes            = workload{
		name: "kind=Node/format=protobuf", mediaType: runtime.ContentTypeProtobuf, kind: corev1.SchemeGroupVersion.WithKind("Node"),
		scheme: kubescheme.Scheme, codecs: kubescheme.Codecs.WithoutConversion(),
		objects: collect(population.Nodes), update: write(population.Heartbeat), connect: connectBuiltIn(nodeInformer),
	}
	cacti = workload{
		name: "kind=Cactus/format=json", mediaType: runtime.ContentTypeJSON, kind: gardenv1.SchemeGroupVersion.WithKind("Cactus"),
		scheme: examplescheme.Scheme, codecs: examplescheme.Codecs.WithoutConversion(),
		objects: collect(population.Cacti), update: write(population.Observed), connect: connectCacti,
	}
	nfd          = schema.GroupVersion{Group: "nfd.k8s-sigs.io", Version: "v1alpha1"}
	nodeFeatures = workload{
		name: "kind=NodeFeature/format=json", mediaType: runtime.ContentTypeJSON, kind: nfd.WithKind("NodeFeature"),
		codecs:  kubescheme.Codecs.WithoutConversion(),
		objects: collect(population.NodeFeatures), update: write(population.Rediscovered), connect: connectDynamic(nfd.WithResource("nodefeatures")),
	}
)

func pods(format, mediaType string) workload {
	return workload{
		name: "kind=Pod/format=" + format, mediaType: mediaType, kind: corev1.SchemeGroupVersion.WithKind("Pod"),
		scheme: kubescheme.Scheme, codecs: kubescheme.Codecs.WithoutConversion(),
		objects: collect(population.Deployments), update: write(population.Restarted), connect: connectBuiltIn(podInformer),
	}
}

func (w workload) of(objects func(int) []object) workload {
	w.objects = objects
	return w
}

func (w workload) through(connect connector) workload {
	w.connect = connect
	return w
}

func collect[T object](generate func(int) []T) func(int) []object {
	return func(size int) (objects []object) {
		for _, obj := range generate(size) {
			objects = append(objects, obj)
		}
		return objects
	}
}

func write[T object](update func(T, int) T) func(object, int) object {
	return func(obj object, version int) object { return update(obj.(T), version) }
}

func shuffle(objects []object) []object {
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
	return objects
}

func (w workload) empty(b *testing.B, suffix string) runtime.Object {
	kind := w.kind.GroupVersion().WithKind(w.kind.Kind + suffix)
	if w.scheme == nil {
		obj := &unstructured.Unstructured{}
		obj.SetGroupVersionKind(kind)
		return obj
	}
	obj, err := w.scheme.New(kind)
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
