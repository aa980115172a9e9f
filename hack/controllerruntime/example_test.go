package controllerruntime

import (
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/factory/informer"
)

// docs/migrating.md shows this.
func newManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	options.Cache.NewInformer = informer.New
	return manager.New(config, options)
}
