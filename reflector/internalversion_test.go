package reflector_test

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/reflector"
)

// Cactus and CactusList are an internal version: they have the names of their kinds, and no form on the wire.
type (
	Cactus struct {
		metav1.TypeMeta
		metav1.ObjectMeta
	}
	CactusList struct {
		metav1.TypeMeta
		metav1.ListMeta
		Items []Cactus
	}
)

func (c *Cactus) DeepCopyObject() runtime.Object { return &Cactus{c.TypeMeta, *c.DeepCopy()} }
func (l *CactusList) DeepCopyObject() runtime.Object {
	return &CactusList{l.TypeMeta, l.ListMeta, slices.Clone(l.Items)}
}

func TestAClientOfAnInternalVersionConvertsItsOwnReplies(t *testing.T) {
	bubble(t, func(f fixture) {
		s := runtime.NewScheme()
		apitest.Must(f.T, gardenv1.AddToScheme(s))
		s.AddKnownTypes(schema.GroupVersion{Group: gardenv1.SchemeGroupVersion.Group, Version: runtime.APIVersionInternal}, &Cactus{}, &CactusList{})
		apitest.Must(f.T, s.AddConversionFunc(&gardenv1.Cactus{}, &Cactus{}, func(from, to any, _ conversion.Scope) error {
			to.(*Cactus).ObjectMeta = from.(*gardenv1.Cactus).ObjectMeta
			return nil
		}))
		config := f.server.Config()
		config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &gardenv1.SchemeGroupVersion, serializer.NewCodecFactory(s)
		client, err := rest.RESTClientFor(config)
		apitest.Must(f.T, err)

		store := cache.NewStore(cache.MetaNamespaceKeyFunc)
		r := reflector.New(reflector.NewListWatchFromClient[*CactusList](client, "cacti", "", fields.Everything()), &Cactus{}, store, 0)
		f.start(r.RunWithContext)
		apitest.Equal(f.T, "keys", slices.Sorted(slices.Values(store.ListKeys())), "desert/a", "desert/b")
		if r.Status().GlobalScheme == "" {
			f.Error("the status does not say that the client decodes")
		}
	})
}
