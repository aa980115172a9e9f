package controllerruntime

import toolscache "k8s.io/client-go/tools/cache"

// siblings is what an entry knows of the cache's other informers of its kind.
type siblings struct{}

// announcing returns the handler to register for one of the program's.
func (*entry) announcing(handler toolscache.ResourceEventHandler) toolscache.ResourceEventHandler {
	return handler
}
