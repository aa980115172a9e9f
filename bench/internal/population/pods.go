package population

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Deployments returns n running Pods of Deployments, whose sizes are spread geometrically around ten.
func Deployments(n int) []*corev1.Pod { return pods(n, 10, false) }

// Distinct returns n running Pods that have only the API server's defaults in common. They lack even
// what unrelated workloads share, such as sidecars, the names of variables and round quantities.
func Distinct(n int) []*corev1.Pod { return pods(n, 1, true) }

func pods(n, meanReplicas int, alien bool) []*corev1.Pod {
	var pods []*corev1.Pod
	for w := 0; len(pods) < n; w++ {
		d := newDice(w, 1, alien)
		template := newTemplate(d, w%(n/250+1))
		replicas := 1
		for d.IntN(meanReplicas) != 0 {
			replicas++
		}
		taken := map[string]bool{}
		for r := 0; r < replicas && len(pods) < n; r++ {
			own := newDice(len(pods), 2, false)
			pod := newReplica(template, own, len(pods), own.IntN(n/30+1))
			for taken[pod.Name] {
				pod.Name = pod.GenerateName + own.suffix(5)
			}
			taken[pod.Name] = true
			pods = append(pods, pod)
		}
	}
	return sorted(pods)
}

// Restarted returns the Pod after a status update: its first container has restarted.
func Restarted(pod *corev1.Pod, resourceVersion int) *corev1.Pod {
	d, pod := newDice(resourceVersion, 3, false), pod.DeepCopy()
	pod.ResourceVersion = strconv.Itoa(resourceVersion)
	status := &pod.Status.ContainerStatuses[0]
	now := after(status.State.Running.StartedAt, 60+d.IntN(100_000))
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		ExitCode: 1, Reason: "Error", StartedAt: status.State.Running.StartedAt, FinishedAt: now, ContainerID: status.ContainerID,
	}
	status.RestartCount++
	status.ContainerID, status.State.Running.StartedAt = "containerd://"+d.hex(64), now
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			pod.Status.Conditions[i].LastTransitionTime = now
		}
	}
	pod.ManagedFields[len(pod.ManagedFields)-1].Time = &now
	return pod
}
