package population

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func nodeIP(n int) string { return fmt.Sprintf("10.0.%d.%d", n/250, 2+n%250) }
func nodeName(n int) string {
	return "ip-" + strings.ReplaceAll(nodeIP(n), ".", "-") + ".eu-west-1.compute.internal"
}

// Nodes returns n cloud Nodes in eight pools. Each lists 25 to 50 images: twelve that its pool
// has, and its own choice of the cluster's 1,500 others. So no two lists are equal.
func Nodes(n int) []*corev1.Node {
	image := func(i int) corev1.ContainerImage {
		d := newDice(i, 5, false)
		repository := "images-123456789012.eu-west-1.registry.example/platform/" + d.suffix(6+d.IntN(14))
		return corev1.ContainerImage{Names: []string{repository + "@sha256:" + d.hex(64), repository + ":" + d.hex(7)}, SizeBytes: d.Int64N(900e6)}
	}
	var nodes []*corev1.Node
	for i := range n {
		d := newDice(i, 6, false)
		pool, zone, name, instance, created := d.IntN(8), "eu-west-1"+d.pick("a", "b", "c"), nodeName(i), "i-"+d.hex(17), d.time()
		machine := fmt.Sprintf("m%di.%dxlarge", 6+pool%2, 2<<(pool/2))
		memory := 32_000_000<<(pool/2) + 4*d.IntN(6) // Machines of one type differ by a few pages.
		resources := func(reserved int) corev1.ResourceList {
			return corev1.ResourceList{
				"cpu": resource.MustParse(fmt.Sprint(8000<<(pool/2)-90*reserved, "m")), "memory": resource.MustParse(fmt.Sprint(memory-1_000_000*reserved, "Ki")),
				"ephemeral-storage": resource.MustParse(fmt.Sprint(104845292-9_000_000*reserved, "Ki")), "pods": resource.MustParse("110"),
				"hugepages-1Gi": resource.MustParse("0"), "hugepages-2Mi": resource.MustParse("0"),
			}
		}
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, UID: d.uid(), ResourceVersion: strconv.Itoa(100_000_000 + d.IntN(100_000_000)), CreationTimestamp: created,
				Labels: map[string]string{
					"kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
					"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/instance-type": machine, "node.kubernetes.io/instance-type": machine,
					"topology.kubernetes.io/region": "eu-west-1", "topology.kubernetes.io/zone": zone, "topology.ebs.csi.aws.com/zone": zone,
					"failure-domain.beta.kubernetes.io/region": "eu-west-1", "failure-domain.beta.kubernetes.io/zone": zone,
					"eks.amazonaws.com/nodegroup": fmt.Sprint("pool-", pool), "eks.amazonaws.com/capacityType": "ON_DEMAND",
					"eks.amazonaws.com/nodegroup-image": "ami-" + digest(machine)[:17], "k8s.io/cloud-provider-aws": digest("cluster")[:32],
				},
				Annotations: map[string]string{
					"alpha.kubernetes.io/provided-node-ip": nodeIP(i), "csi.volume.kubernetes.io/nodeid": `{"ebs.csi.aws.com":"` + instance + `"}`,
					"node.alpha.kubernetes.io/ttl": "60", "volumes.kubernetes.io/controller-managed-attach-detach": "true",
				},
			},
			Spec: corev1.NodeSpec{ProviderID: "aws:///" + zone + "/" + instance},
			Status: corev1.NodeStatus{
				Capacity: resources(0), Allocatable: resources(1),
				Addresses: []corev1.NodeAddress{
					{Type: corev1.NodeInternalIP, Address: nodeIP(i)}, {Type: corev1.NodeInternalDNS, Address: name}, {Type: corev1.NodeHostName, Address: name},
				},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
				NodeInfo: corev1.NodeSystemInfo{
					MachineID: d.hex(32), SystemUUID: string(d.uid()), BootID: string(d.uid()), KernelVersion: "6.12.40-63.114.amzn2023.x86_64",
					OSImage: "Amazon Linux 2023", ContainerRuntimeVersion: "containerd://2.1.4", KubeletVersion: "v1.36.2", OperatingSystem: "linux", Architecture: "amd64",
				},
			},
		}
		beat := after(created, d.IntN(500_000))
		for _, c := range [][4]string{
			{"MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"},
			{"DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"},
			{"PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"},
			{"Ready", "True", "KubeletReady", "kubelet is posting ready status"},
		} {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
				Type: corev1.NodeConditionType(c[0]), Status: corev1.ConditionStatus(c[1]), Reason: c[2], Message: c[3], LastHeartbeatTime: beat, LastTransitionTime: created,
			})
		}
		has := map[int]bool{}
		for j := range 12 {
			has[10_000+pool%2*12+j] = true
		}
		for want := 25 + d.IntN(26); len(has) < want; {
			has[d.IntN(1+d.IntN(1500))] = true
		}
		for _, j := range slices.Sorted(maps.Keys(has)) {
			node.Status.Images = append(node.Status.Images, image(j))
		}
		slices.SortStableFunc(node.Status.Images, func(a, b corev1.ContainerImage) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) })
		status := toMap(node)["status"].(map[string]any)
		node.ManagedFields = []metav1.ManagedFieldsEntry{
			owns("kubelet", "v1", "", created, map[string]any{"metadata": map[string]any{"labels": anyMap(node.Labels)}, "spec": map[string]any{"providerID": 0}}),
			owns("kube-controller-manager", "v1", "", after(created, 5), map[string]any{"metadata": map[string]any{"annotations": anyMap(node.Annotations)}}),
			owns("kubelet", "v1", "status", beat, map[string]any{"status": map[string]any{"conditions": status["conditions"], "images": 0}}),
		}
		nodes = append(nodes, node)
	}
	return sorted(nodes)
}

// Heartbeat returns the Node after the kubelet's periodic status report.
func Heartbeat(node *corev1.Node, resourceVersion int) *corev1.Node {
	node = node.DeepCopy()
	node.ResourceVersion = strconv.Itoa(resourceVersion)
	now := after(node.Status.Conditions[0].LastHeartbeatTime, 300)
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].LastHeartbeatTime = now
	}
	node.ManagedFields[len(node.ManagedFields)-1].Time = &now
	return node
}
