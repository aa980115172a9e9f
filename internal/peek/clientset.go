package peek

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// GroupClient returns the REST client that a clientset from client-gen has for a group
// version. It returns nil for a fake or a wrapper, whose methods may do anything.
func GroupClient(clientset any, version schema.GroupVersion) *rest.RESTClient {
	v := indirect(reflect.ValueOf(clientset))
	if v.Kind() != reflect.Struct || v.Type().Name() != "Clientset" {
		return nil
	}
	for i := range v.NumField() {
		if v.Type().Field(i).IsExported() {
			continue // This is the discovery client, or what a wrapper embeds.
		}
		client, _ := field[rest.Interface](indirect(v.Field(i)), "restClient")
		if found, ok := client.(*rest.RESTClient); ok && found.APIVersion() == version {
			return found
		}
	}
	return nil
}
