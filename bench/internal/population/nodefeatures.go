package population

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const machineKinds = 8

// NodeFeatures returns those of a fleet of n nodes, each about 130 kB of JSON. A node is one of eight
// kinds of machine, which fixes the CPU, the devices and one of three kernels. A third have loaded a
// few modules of their own, which changes their managedFields too.
func NodeFeatures(n int) []*unstructured.Unstructured {
	features := make([]*unstructured.Unstructured, n)
	for i := range features {
		features[i] = newNodeFeature(i)
	}
	return sorted(features)
}

// Rediscovered returns the NodeFeature after a Pod on its node was replaced, and with it a network interface.
func Rediscovered(feature *unstructured.Unstructured, resourceVersion int) *unstructured.Unstructured {
	d, feature := newDice(resourceVersion, 12, false), feature.DeepCopy()
	feature.SetResourceVersion(strconv.Itoa(resourceVersion))
	feature.SetGeneration(feature.GetGeneration() + 1)
	field, _, _ := unstructured.NestedFieldNoCopy(feature.Object, "spec", "features", "instances", "network.virtual", "elements")
	interfaces := field.([]any)
	interfaces[d.IntN(len(interfaces))] = map[string]any{"attributes": newInterface(d)}
	managed := feature.GetManagedFields()
	managed[0].Time = new(after(*managed[0].Time, 60+d.IntN(100_000)))
	feature.SetManagedFields(managed)
	return feature
}

func newInterface(d dice) map[string]any {
	return map[string]any{"name": "cali" + d.hex(11), "operstate": "up", "speed": "10000"}
}

func newNodeFeature(i int) *unstructured.Unstructured {
	d, name := newDice(i, 7, false), nodeName(i)
	kind := d.IntN(machineKinds)
	machine, kernel := newDice(kind, 8, false), newDice(kind%3, 9, false)
	// choose takes about nine in ten of a fixed list of names.
	choose := func(d dice, list, n int, name func(string) string, value func() any) map[string]any {
		names, chosen := newDice(list, 10, false), map[string]any{}
		for range n {
			if key := name(names.suffix(5 + names.IntN(14))); d.chance(90) {
				chosen[key] = value()
			}
		}
		return chosen
	}
	flag := func() any { return map[string]any{} }
	elements := func(v any) map[string]any { return map[string]any{"elements": v} }
	instances := func(n int, attributes func(int) map[string]any) map[string]any {
		var list []any
		for j := range n {
			list = append(list, map[string]any{"attributes": attributes(j)})
		}
		return elements(list)
	}
	loaded := choose(machine, 1, 110, strings.ToLower, flag)
	if d.chance(33) {
		maps.Copy(loaded, choose(d, 2+d.IntN(20), 5, strings.ToLower, flag))
	}
	enabled := choose(kernel, 30, 260, strings.ToLower, flag)
	maps.Copy(enabled, runtime.DeepCopyJSON(loaded))
	release := fmt.Sprintf("6.8.0-%d-generic", kernel.IntN(90))
	object := map[string]any{
		"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature",
		"metadata": map[string]any{
			"labels":          map[string]any{"nfd.node.kubernetes.io/node-name": name},
			"annotations":     map[string]any{"nfd.node.kubernetes.io/worker.version": "v0.20.1"},
			"ownerReferences": []any{map[string]any{"apiVersion": "v1", "kind": "Pod", "name": "nfd-worker-" + d.suffix(5), "uid": string(d.uid())}},
		},
		"spec": map[string]any{
			"labels": choose(machine, 31, 50, func(s string) string { return "feature.node.kubernetes.io/cpu-cpuid." + s }, func() any { return "true" }),
			"features": map[string]any{
				"flags": map[string]any{
					"cpu.cpuid": elements(choose(machine, 32, 70, strings.ToUpper, flag)), "kernel.loadedmodule": elements(loaded), "kernel.enabledmodule": elements(enabled),
				},
				"attributes": map[string]any{
					"kernel.config":  elements(choose(kernel, 33, 2800, strings.ToUpper, func() any { return kernel.pick("y", "m") })),
					"kernel.version": elements(map[string]any{"full": release, "major": "6", "minor": "8", "revision": "0"}),
					"cpu.model":      elements(map[string]any{"family": "6", "id": strconv.Itoa(machine.IntN(200)), "vendor_id": "Intel"}),
					"system.name":    elements(map[string]any{"nodename": name}),
				},
				"instances": map[string]any{
					"pci.device": instances(30, func(int) map[string]any {
						return map[string]any{"class": machine.hex(4), "vendor": "8086", "device": machine.hex(4), "subsystem_vendor": "1028", "subsystem_device": machine.hex(4)}
					}),
					"network.virtual": instances(5+d.IntN(20), func(int) map[string]any { return newInterface(d) }),
					"storage.block": instances(1+d.IntN(4), func(j int) map[string]any {
						return map[string]any{"name": fmt.Sprintf("nvme%dn1", j), "dax": "0", "rotational": "0", "zoned": "none"}
					}),
				},
			},
		},
	}
	u, created := &unstructured.Unstructured{Object: object}, d.time()
	u.SetManagedFields([]metav1.ManagedFieldsEntry{
		owns("nfd-worker", u.GetAPIVersion(), "", created, map[string]any{"metadata": object["metadata"], "spec": object["spec"]}),
	})
	u.SetName(name)
	u.SetNamespace("node-feature-discovery")
	u.SetUID(d.uid())
	u.SetGeneration(1)
	u.SetCreationTimestamp(created)
	u.SetResourceVersion(strconv.Itoa(100_000_000 + d.IntN(100_000_000)))
	return u
}
