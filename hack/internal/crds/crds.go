// Package crds installs the custom resource definitions that tests and the demo use.
package crds

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// Set is the definitions of one API.
type Set string

const (
	// Example is the API in generate/example.
	Example Set = "example"
	// NFD is node-feature-discovery's.
	NFD Set = "nfd"
)

//go:embed example nfd
var manifests embed.FS

// Install creates the definitions, and waits until their resources are served.
func Install(ctx context.Context, config *rest.Config, set Set) error {
	client, err := clientset.NewForConfig(config)
	if err != nil {
		return err
	}
	names, err := fs.Glob(manifests, string(set)+"/*.yaml")
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := install(ctx, client, name); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return nil
}

func install(ctx context.Context, client clientset.Interface, name string) error {
	manifest, err := manifests.ReadFile(name)
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.UnmarshalStrict(manifest, &crd); err != nil {
		return err
	}
	if _, err := client.ApiextensionsV1().CustomResourceDefinitions().Create(ctx, &crd, metav1.CreateOptions{}); err != nil {
		return err
	}
	// Version 0 is answered from the watch cache, so this also waits for that to fill.
	var last error
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = client.ApiextensionsV1().RESTClient().Get().MaxRetries(0).
			AbsPath("/apis", crd.Spec.Group, crd.Spec.Versions[0].Name, crd.Spec.Names.Plural).
			Param("resourceVersion", "0").Do(ctx).Error()
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w; last error: %w", err, last)
	}
	return nil
}
