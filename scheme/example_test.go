package scheme_test

import (
	"fmt"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/scheme"
)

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
