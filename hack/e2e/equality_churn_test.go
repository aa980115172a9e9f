package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	nfdv1alpha1 "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
	"sigs.k8s.io/yaml"
)

// churnedKind is a kind, and the YAML that makes and changes its objects. In that,
// $n is a random number and $bytes are random bytes.
type churnedKind struct {
	resource         schema.GroupVersionResource
	clusterScoped    bool
	manifest, patch  string
	patchSubresource []string
}

var churnedKinds = []churnedKind{{
	resource: corev1.SchemeGroupVersion.WithResource("pods"),
	manifest: `{apiVersion: v1, kind: Pod, metadata: {annotations: {note: "<żółć> & \u2028 🌵 \"$n\""}}, spec: {
		activeDeadlineSeconds: 2147483647, securityContext: {runAsUser: 0}, volumes: [{name: scratch, emptyDir: {sizeLimit: $nKi}}],
		containers: [{name: app, image: "app:$n", args: ["", "-v"], resources: {requests: {cpu: $nm, memory: "1.5Gi"}},
			livenessProbe: {httpGet: {port: web}}, readinessProbe: {tcpSocket: {port: 8080}}}]}}`,
	patch:            `{status: {phase: Running, message: "m$n", startTime: "2024-02-29T23:59:59+02:00", conditions: [{type: Ready, status: "False"}]}}`,
	patchSubresource: []string{"status"},
}, {
	resource: corev1.SchemeGroupVersion.WithResource("secrets"),
	manifest: `{apiVersion: v1, kind: Secret, immutable: false, data: {key: "$bytes", empty: ""}}`,
	patch:    `{data: {key: "$bytes", empty: null}}`,
}, {
	resource:         corev1.SchemeGroupVersion.WithResource("nodes"),
	clusterScoped:    true,
	manifest:         `{apiVersion: v1, kind: Node, spec: {taints: [{key: "t$n", effect: NoSchedule}]}, status: {capacity: {memory: $nMi}}}`,
	patch:            `{status: {images: [{names: ["app:$n"], sizeBytes: 9007199254740993}], allocatable: {cpu: "1e3"}}}`,
	patchSubresource: []string{"status"},
}, {
	resource: nfdv1alpha1.SchemeGroupVersion.WithResource("nodefeatures"),
	manifest: `{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature, spec: {labels: {}, features: {
		flags: {cpu: {elements: {AVX: {}}}}, instances: {pci: {elements: [{attributes: {class: "$n"}}, {attributes: {}}]}}}}}`,
	patch: `{spec: {labels: {size: "$n"}, features: {attributes: {kernel: {elements: {config: "$bytes"}}}}}}`,
}}

// churnLabel tells a test's Nodes from those of others. Its value is the namespace.
const churnLabel = "churned-by"

// churner writes the objects of one kind.
type churner struct {
	*cluster
	churnedKind
	client  dynamic.ResourceInterface
	random  *rand.ChaCha8
	live    []string
	version string // of the last create
}

func newChurners(c *cluster) (all []*churner) {
	admin := dynamic.NewForConfigOrDie(c.Config())
	// No controller runs here to make the account that a Pod needs.
	_, err := admin.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(c.namespace).Create(c.ctx,
		&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "default"}}}, metav1.CreateOptions{})
	must(c.T, err)
	for n, kind := range churnedKinds {
		namespace := c.namespace
		if kind.clusterScoped {
			namespace = metav1.NamespaceNone
		}
		all = append(all, &churner{
			cluster: c, churnedKind: kind, random: rand.NewChaCha8([32]byte{byte(n)}),
			client: admin.Resource(kind.resource).Namespace(namespace),
		})
	}
	return all
}

func (c *churner) render(text string) ([]byte, error) {
	data := make([]byte, 1+c.random.Uint64()%8192)
	_, _ = c.random.Read(data) // It cannot fail.
	return yaml.YAMLToJSON([]byte(strings.NewReplacer(
		"\t", " ", "$n", fmt.Sprint(1+c.random.Uint64()%1000), "$bytes", base64.StdEncoding.EncodeToString(data),
	).Replace(text)))
}

func (c *churner) create(name string) error {
	manifest, err := c.render(c.manifest)
	if err != nil {
		return err
	}
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(manifest); err != nil {
		return err
	}
	obj.SetName(name)
	obj.SetLabels(map[string]string{churnLabel: c.namespace})
	if obj, err = c.client.Create(c.ctx, obj, metav1.CreateOptions{}); err == nil {
		c.version = obj.GetResourceVersion()
	}
	return err
}

// write creates, changes or deletes one of a few objects, so that names are reused.
func (c *churner) write() error {
	name := fmt.Sprint(c.namespace, "-", c.random.Uint64()%12)
	switch at := slices.Index(c.live, name); {
	case at < 0:
		c.live = append(c.live, name)
		return c.create(name)
	case c.random.Uint64()%3 == 0:
		c.live = slices.Delete(c.live, at, at+1)
		return c.client.Delete(c.ctx, name, metav1.DeleteOptions{})
	}
	patch, err := c.render(c.patch)
	if err == nil {
		_, err = c.client.Patch(c.ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, c.patchSubresource...)
	}
	return err
}

// churn writes every kind at once, and lastly creates an object of each with the
// given name. It returns once the server's watch caches have those.
func churn(churners []*churner, writes int, last string) error {
	var all errgroup.Group
	for _, c := range churners {
		all.Go(func() error {
			for range writes {
				if err := c.write(); err != nil {
					return err
				}
			}
			if err := c.create(last); err != nil {
				return err
			}
			_, err := c.client.List(c.ctx, metav1.ListOptions{ResourceVersion: c.version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan})
			return err
		})
	}
	return all.Wait()
}
