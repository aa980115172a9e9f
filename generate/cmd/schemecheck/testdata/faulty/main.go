// This program registers its types after starting its informers.
package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
)

var factory interface{ Start(stop <-chan struct{}) }

func main() {
	utilruntime.Must(gardenv1.AddToScheme(scheme.Scheme))
	factory.Start(nil)

	utilruntime.Must(gardenv1.AddToScheme(scheme.Scheme))
	metav1.AddToGroupVersion(scheme.Scheme, gardenv1.SchemeGroupVersion)

	serializer.NewCodecFactory(scheme.Scheme)
	utilruntime.Must(gardenv1.AddToScheme(runtime.NewScheme()))
}
