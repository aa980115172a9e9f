// Package operator uses controller-runtime's manager, until consumer.sh changes its one line.
package operator

import (
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// NewManager returns a manager with the default options.
func NewManager(config *rest.Config) (manager.Manager, error) {
	return manager.New(config, manager.Options{})
}
