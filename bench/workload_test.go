package bench

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

type object = apitest.Object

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
	name string
	kind apitest.Kind
	// objects returns a collection in the order of its list.
	objects func(size int) []object
	// update returns an object after a typical write.
	update  func(obj object, version int) object
	connect connector
	// untyped says that connect gives unstructured objects.
	untyped bool
}

var (
	podsJSON         = pods("json")
	podsProtobuf     = pods("protobuf")
	distinctPods     = podsProtobuf.of(collect(population.Distinct))
	shuffledPods     = podsProtobuf.of(func(size int) []object { return shuffle(podsProtobuf.objects(size)) })
	unstructuredPods = podsJSON.unstructured()
	nodes            = workload{
		name:    "kind=Node/format=protobuf",
		kind:    apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Node"), Resource: "nodes", ClusterScoped: true, Protobuf: true},
		objects: collect(population.Nodes), update: write(population.Heartbeat), connect: connectBuiltIn(nodeInformer),
	}
	cacti = workload{
		name: "kind=Cactus/format=json", kind: apitest.Cacti,
		objects: collect(population.Cacti), update: write(population.Observed), connect: connectCacti,
	}
	secrets = workload{
		kind:    apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Resource: "secrets", Protobuf: true},
		objects: collect(population.Secrets), update: write(population.Annotated[*corev1.Secret]),
	}
	configMaps = workload{
		kind:    apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Resource: "configmaps", Protobuf: true},
		objects: collect(population.ConfigMaps), update: write(population.Annotated[*corev1.ConfigMap]),
	}
	nfd          = schema.GroupVersion{Group: "nfd.k8s-sigs.io", Version: "v1alpha1"}
	nodeFeatures = workload{
		name: "kind=NodeFeature/format=json", kind: apitest.Kind{GroupVersionKind: nfd.WithKind("NodeFeature"), Resource: "nodefeatures"},
		objects: collect(population.NodeFeatures), update: write(population.Rediscovered), connect: connectDynamic(nfd.WithResource("nodefeatures")),
	}
)

func pods(format string) workload {
	return workload{
		name:    "kind=Pod/format=" + format,
		kind:    apitest.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Resource: "pods", Protobuf: format == "protobuf"},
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

func (w workload) unstructured() workload {
	w.untyped = true
	return w.through(connectDynamic(w.kind.GroupVersion().WithResource(w.kind.Resource)))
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
