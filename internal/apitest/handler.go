package apitest

import (
	"reflect"
	"testing"

	"k8s.io/client-go/tools/cache"
)

// ShutDownHandler removes a handler and waits until it has stopped. It stands in for
// cache.ShutDownEventHandler, which client-go v0.36 lacks. That minor's own registrations
// cannot be waited for.
func ShutDownHandler(informer cache.SharedInformer, registration cache.ResourceEventHandlerRegistration) error {
	err := informer.RemoveEventHandler(registration)
	if stopping, ok := registration.(interface{ ShutdownChan() <-chan struct{} }); ok && err == nil {
		<-stopping.ShutdownChan()
	}
	return err
}

// ShutdownChan returns a registration's channel of that name. It skips the test for a
// registration of client-go v0.36's, which has none.
func ShutdownChan(t *testing.T, registration cache.ResourceEventHandlerRegistration) <-chan struct{} {
	t.Helper()
	stopping, ok := registration.(interface{ ShutdownChan() <-chan struct{} })
	if !ok && reflect.TypeOf(registration).Elem().PkgPath() == "k8s.io/client-go/tools/cache" {
		t.Skip("ShutdownChan came with client-go v0.37: make versions runs this test")
	}
	return stopping.ShutdownChan()
}
