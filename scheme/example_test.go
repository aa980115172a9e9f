package scheme_test

import (
	"fmt"

	"k8s.io/client-go/rest"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	clientscheme "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/scheme"
)

func ExampleIsolate() {
	// This comes first in main, for each clientset that the program uses.
	registry := scheme.Isolate(clientscheme.Scheme, &clientscheme.Codecs, &clientscheme.ParameterCodec)
	client := versioned.NewForConfigOrDie(&rest.Config{Host: "https://cluster.example.com"})

	// From here on, AddToScheme(clientscheme.Scheme) cannot crash the client's calls.
	fmt.Println(registry.Snapshot().IsVersionRegistered(client.GardenV1().RESTClient().APIVersion()))
	// Output: true
}

func ExampleRegistry_Register() {
	registry, err := scheme.New(gardenv1.AddToScheme)
	if err != nil {
		panic(err)
	}
	before := registry.Snapshot()

	// This is safe while informers and clients decode with the registry.
	if err := registry.Register(weatherv1.AddToScheme); err != nil {
		panic(err)
	}

	forecast := weatherv1.SchemeGroupVersion.WithKind("Forecast")
	fmt.Println(before.Recognizes(forecast), registry.Snapshot().Recognizes(forecast))
	// Output: false true
}
