//go:build unix

package faults

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// informers is what generated and built-in factories have in common.
type informers interface {
	factory.Lifecycle
	StartWithContext(context.Context)
	WaitForCacheSyncWithContext(context.Context) cache.SyncResult
	Shutdown()
}

// kind is something to watch.
type kind struct {
	name     string
	resource schema.GroupVersionResource
	watch    func(*rest.Config, []factory.Option) (informers, cache.SharedIndexInformer)
}

var (
	cacti = kind{"Cactus", gardenv1.SchemeGroupVersion.WithResource("cacti"),
		func(config *rest.Config, options []factory.Option) (informers, cache.SharedIndexInformer) {
			f := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(config), 0, options...)
			return f, f.Garden().V1().Cacti().Informer()
		}}
	// forecasts are for the tests that delete a CRD.
	forecasts = kind{"Forecast", weatherv1.SchemeGroupVersion.WithResource("forecasts"),
		func(config *rest.Config, options []factory.Option) (informers, cache.SharedIndexInformer) {
			f := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(config), 0, options...)
			return f, f.Weather().V1().Forecasts().Informer()
		}}
	// configMaps come in protobuf.
	configMaps = kind{"ConfigMap", corev1.SchemeGroupVersion.WithResource("configmaps"),
		func(config *rest.Config, options []factory.Option) (informers, cache.SharedIndexInformer) {
			f := kube.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, options...)
			return f, f.Core().V1().ConfigMaps().Informer()
		}}
)

// site is a server, and its administrator's clients, which no proxy stands before.
type site struct {
	*server.Server
	// isKube says that it has namespaces, users and built-in kinds.
	isKube bool
	// streams says that it should answer a streamed list.
	streams     bool
	admin       dynamic.Interface
	definitions clientset.Interface
}

func newSite(t *testing.T, start server.Starter, isKube bool) *site {
	s := &site{Server: servertest.Start(t, start), isKube: isKube}
	s.admin, s.definitions = dynamic.NewForConfigOrDie(s.Config()), clientset.NewForConfigOrDie(s.Config())
	var err error
	s.streams, err = s.StreamsLists(t.Context())
	must(t, err)
	s.install(t, cacti)
	return s
}

func embeddedSite(t *testing.T) *site { return newSite(t, server.Embedded, false) }

func kubeSite(t *testing.T) *site {
	var options server.KubeOptions
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		output, err := exec.CommandContext(t.Context(), filepath.Join(assets, "kube-apiserver"), "--version").Output()
		must(t, err)
		v, err := version.ParseGeneric(strings.TrimSpace(strings.TrimPrefix(string(output), "Kubernetes")))
		must(t, err)
		t.Log("kube-apiserver", v)
		if v.LessThan(version.MajorMinor(1, 20)) {
			options.Flags = []string{"--insecure-port=0"} // It would serve localhost:8080 with no authentication.
		}
	}
	return newSite(t, server.KubeWith(options), true)
}

func (k kind) crdName() string { return k.resource.GroupResource().String() }

// install creates a CRD with no schema, so that it admits what Go cannot decode.
func (s *site) install(t *testing.T, k kind) {
	_, err := s.definitions.ApiextensionsV1().CustomResourceDefinitions().Create(t.Context(), &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.crdName()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.resource.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: k.resource.Resource, Kind: k.name},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: k.resource.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	s.awaitServed(t, k)
}

func (s *site) awaitServed(t *testing.T, k kind) {
	must(t, await(t.Context(), patience, func() error {
		_, err := s.admin.Resource(k.resource).List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
		return err
	}))
}

func (s *site) uninstall(t *testing.T, k kind) {
	must(t, await(t.Context(), patience, func() error {
		err := s.definitions.ApiextensionsV1().CustomResourceDefinitions().Delete(t.Context(), k.crdName(), metav1.DeleteOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil:
			return os.ErrExist
		default:
			return err
		}
	}))
}
