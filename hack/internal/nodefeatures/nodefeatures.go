// Package nodefeatures makes NodeFeature objects of a realistic size.
package nodefeatures

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/safeinformer/safeinformer/hack/internal/nfd/clientset/versioned"
)

// Namespace is where Load puts them.
const Namespace = "node-feature-discovery"

// Load creates n objects, and returns the size of one as the server sends it.
func Load(ctx context.Context, config *rest.Config, n int) (size int64, err error) {
	client, err := versioned.NewForConfig(config)
	if err != nil {
		return 0, err
	}
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(8)
	for i := range n {
		writers.Go(func() error {
			created, err := client.NfdV1alpha1().NodeFeatures(Namespace).Create(ctx, New(Name(i)), metav1.CreateOptions{})
			if err != nil || i > 0 {
				return err
			}
			encoded, err := json.Marshal(created)
			size = int64(len(encoded))
			return err
		})
	}
	err = writers.Wait()
	return size, err
}

// Name returns that of the i-th object that Load creates.
func Name(i int) string { return fmt.Sprintf("node-%05d", i) }

// New returns the kind of thing that a worker reports about a node: CPU
// flags, kernel modules and options, and devices. The values are made up.
func New(name string) *nfd.NodeFeature {
	flags := func(format string, n int) nfd.FlagFeatureSet {
		set := nfd.FlagFeatureSet{Elements: map[string]nfd.Nil{}}
		for range n {
			set.Elements[fmt.Sprintf(format, rand.IntN(4*n))] = nfd.Nil{}
		}
		return set
	}
	options := nfd.AttributeFeatureSet{Elements: map[string]string{}}
	for i := range 150 {
		options.Elements[fmt.Sprintf("NETFILTER_XT_MATCH_%03d", i)] = []string{"y", "m"}[rand.IntN(2)]
	}
	var devices nfd.InstanceFeatureSet
	for range 20 {
		attributes := map[string]string{}
		for _, key := range []string{"class", "vendor", "device", "subsystem_vendor", "subsystem_device"} {
			attributes[key] = fmt.Sprintf("%04x", rand.IntN(1<<16))
		}
		devices.Elements = append(devices.Elements, nfd.InstanceFeature{Attributes: attributes})
	}
	return &nfd.NodeFeature{
		TypeMeta:   metav1.TypeMeta{APIVersion: nfd.SchemeGroupVersion.String(), Kind: "NodeFeature"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{nfd.NodeFeatureObjNodeNameLabel: name}},
		Spec: nfd.NodeFeatureSpec{
			Labels: map[string]string{"kernel-version.full": fmt.Sprintf("6.8.0-%d-generic", rand.IntN(60))},
			Features: nfd.Features{
				Flags:      map[string]nfd.FlagFeatureSet{"cpu.cpuid": flags("AVX512_%d", 50), "kernel.loadedmodule": flags("nf_module_%d", 90)},
				Attributes: map[string]nfd.AttributeFeatureSet{"kernel.config": options},
				Instances:  map[string]nfd.InstanceFeatureSet{"pci.device": devices},
			},
		},
	}
}
