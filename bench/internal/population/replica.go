package population

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newReplica adds what the controller, admission, the scheduler and the kubelet give each Pod.
func newReplica(template *corev1.Pod, d dice, n, node int) *corev1.Pod {
	pod := template.DeepCopy()
	created := after(template.CreationTimestamp, d.IntN(500_000))
	started := after(created, 2+d.IntN(10))
	ready := after(started, 1+d.IntN(30))
	hostIP, podIP := nodeIP(node), fmt.Sprintf("10.%d.%d.%d", 64+n>>16, n>>8&255, n&255)
	token := "kube-api-access-" + d.suffix(5)

	pod.Name, pod.UID, pod.CreationTimestamp = pod.GenerateName+d.suffix(5), d.uid(), created
	pod.ResourceVersion = strconv.Itoa(100_000_000 + d.IntN(100_000_000))
	pod.ManagedFields[0].Time = new(created)
	spec := &pod.Spec
	spec.NodeName, spec.Priority, spec.PreemptionPolicy = nodeName(node), new(int32(0)), new(corev1.PreemptLowerPriority)
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		spec.Tolerations = append(spec.Tolerations,
			corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(int32(0o644)),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	}}})
	run := func(c *corev1.Container) corev1.ContainerStatus {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})
		repository, _, _ := strings.Cut(c.Image, ":")
		status := corev1.ContainerStatus{
			Name: c.Name, Ready: true, Started: new(true), Image: c.Image, ImageID: repository + "@sha256:" + digest(c.Image),
			ContainerID: "containerd://" + d.hex(64), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
			AllocatedResources: c.Resources.Requests.DeepCopy(), Resources: c.Resources.DeepCopy(),
			User: &corev1.ContainerUser{Linux: &corev1.LinuxContainerUser{UID: 1000, GID: 1000, SupplementalGroups: []int64{1000}}},
		}
		for _, mount := range c.VolumeMounts {
			mounted := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
			if mount.ReadOnly {
				mounted.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
			}
			status.VolumeMounts = append(status.VolumeMounts, mounted)
		}
		return status
	}
	pod.Status = corev1.PodStatus{
		ObservedGeneration: 1, Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, StartTime: new(created),
		HostIP: hostIP, HostIPs: []corev1.HostIP{{IP: hostIP}}, PodIP: podIP, PodIPs: []corev1.PodIP{{IP: podIP}},
		AllocatedResources: spec.Containers[0].Resources.Requests.DeepCopy(), Resources: spec.Containers[0].Resources.DeepCopy(),
	}
	for i := range spec.InitContainers {
		status := run(&spec.InitContainers[i])
		status.Started, status.State = new(false), corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: created, FinishedAt: started, ContainerID: status.ContainerID,
		}}
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status)
	}
	for i := range spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, run(&spec.Containers[i]))
	}
	var conditions []any
	for i, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: kind, Status: corev1.ConditionTrue, ObservedGeneration: 1, LastTransitionTime: []metav1.Time{started, created, ready, ready, created}[i],
		})
		if kind != corev1.PodScheduled {
			conditions = append(conditions, map[string]any{"type": string(kind), "status": 0, "lastProbeTime": 0, "lastTransitionTime": 0, "observedGeneration": 0})
		}
	}
	// A network plugin records each Pod's address, which makes every map of annotations unique.
	added := map[string]string{"cni.projectcalico.org/containerID": d.hex(64), "cni.projectcalico.org/podIP": podIP + "/32", "cni.projectcalico.org/podIPs": podIP + "/32"}
	maps.Copy(pod.Annotations, added)
	pod.ManagedFields = append(pod.ManagedFields,
		owns("calico", "v1", "status", started, map[string]any{"metadata": map[string]any{"annotations": anyMap(added)}}))
	pod.ManagedFields = append(pod.ManagedFields, owns("kubelet", "v1", "status", ready, map[string]any{"status": map[string]any{
		"conditions": conditions, "containerStatuses": 0, "hostIP": 0, "hostIPs": 0, "observedGeneration": 0, "phase": 0, "podIP": 0,
		"podIPs": []any{map[string]any{"ip": podIP}}, "startTime": 0, "allocatedResources": 0, "resources": 0,
	}}))
	return pod
}
