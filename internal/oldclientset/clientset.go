// Package oldclientset is for tests. It is the example clientset with a client for cacti in
// the style that client-gen had before v0.31, and that Istio still ships.
package oldclientset

import (
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	current "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/internal/oldclientset/typed/garden"
)

// NewForConfigOrDie returns the clientset. Its global scheme is the example clientset's.
func NewForConfigOrDie(config *rest.Config) versioned.Interface {
	return clientset{versioned.NewForConfigOrDie(config)}
}

type clientset struct{ versioned.Interface }

func (c clientset) GardenV1() current.GardenV1Interface { return group{c.Interface.GardenV1()} }

type group struct{ current.GardenV1Interface }

func (g group) Cacti(namespace string) current.CactusInterface {
	return garden.NewCacti(g.RESTClient(), namespace)
}
