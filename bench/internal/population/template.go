package population

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// newTemplate returns what the Pods of one Deployment have in common.
func newTemplate(d dice, team int) *corev1.Pod {
	app := d.pick("billing", "search", "gateway", "catalog", "ingest", "checkout", "profile") + "-" + d.suffix(6)
	hash, version := d.suffix(10), fmt.Sprintf("%d.%d.%d", d.IntN(4), d.IntN(40), d.IntN(9))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: app + "-" + hash + "-", Namespace: fmt.Sprintf("team-%03d", team), Generation: 1, CreationTimestamp: d.time(),
			Labels:      map[string]string{"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app + "-prod", "pod-template-hash": hash},
			Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: d.uid(), Controller: new(true), BlockOwnerDeletion: new(true)},
			},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyAlways, TerminationGracePeriodSeconds: new(int64(30)), DNSPolicy: corev1.DNSClusterFirst,
			ServiceAccountName: app, DeprecatedServiceAccount: app, SchedulerName: "default-scheduler",
			SecurityContext: &corev1.PodSecurityContext{}, EnableServiceLinks: new(true),
		},
	}
	for _, label := range [][2]string{
		{"app.kubernetes.io/version", version}, {"app.kubernetes.io/managed-by", "Helm"}, {"helm.sh/chart", app + "-" + version},
		{"app.kubernetes.io/component", d.pick("backend", "frontend", "worker")}, {"team", pod.Namespace}, {"env", "production"},
	} {
		if d.chance(50) {
			pod.Labels[d.word(label[0])] = d.word(label[1])
		}
	}
	for _, annotation := range [][2]string{
		{"checksum/config", d.hex(64)}, {"prometheus.io/scrape", "true"}, {"prometheus.io/port", "9090"},
		{"kubectl.kubernetes.io/restartedAt", d.time().UTC().Format(time.RFC3339)},
	} {
		if d.chance(50) {
			pod.Annotations[d.word(annotation[0])] = d.word(annotation[1])
		}
	}
	spec := &pod.Spec
	if d.chance(50) {
		spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), FSGroup: new(int64(d.number(1000, 65534)))}
	}
	if d.chance(40) {
		spec.NodeSelector = map[string]string{d.word("kubernetes.io/os"): "linux"}
	}
	var mounts []corev1.VolumeMount
	for _, name := range []string{"config", "tmp", "tls"}[:d.IntN(4)] {
		volume := corev1.Volume{Name: d.word(name)}
		switch name {
		case "config":
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}, DefaultMode: new(int32(0o644))}
		case "tls":
			volume.Secret = &corev1.SecretVolumeSource{SecretName: app + "-tls", DefaultMode: new(int32(0o644))}
		default:
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
		spec.Volumes = append(spec.Volumes, volume)
		mounts = append(mounts, corev1.VolumeMount{Name: volume.Name, MountPath: "/etc/app/" + volume.Name})
	}
	spec.Containers = []corev1.Container{newContainer(d, app, version, mounts)}
	if d.chance(30) {
		sidecar := newDice(d.IntN(3), 4, false) // One of the cluster's three.
		if d.alien {
			sidecar = d
		}
		spec.Containers = append(spec.Containers, newContainer(sidecar, "proxy-"+sidecar.suffix(3), "1.24.2", nil))
	}
	if d.chance(20) {
		spec.InitContainers = []corev1.Container{{
			Name: d.word("migrate"), Image: spec.Containers[0].Image, Command: []string{"/bin/sh", "-c", "/app/migrate --wait " + app},
			ImagePullPolicy: corev1.PullIfNotPresent, VolumeMounts: mounts,
			TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
		}}
	}
	if d.chance(30) {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": app}},
		}}
	}
	// What admission adds later belongs to no manager.
	owned := toMap(pod)
	delete(owned, "status")
	for _, key := range []string{"namespace", "generation", "creationTimestamp"} {
		delete(owned["metadata"].(map[string]any), key)
	}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{owns("kube-controller-manager", "v1", "", pod.CreationTimestamp, owned)}
	return pod
}

func newContainer(d dice, name, version string, mounts []corev1.VolumeMount) corev1.Container {
	port := int32(d.number(8080, 8443, 3000, 9090))
	c := corev1.Container{
		Name: name, Image: "registry.example.com/platform/" + name + ":" + version, ImagePullPolicy: corev1.PullIfNotPresent,
		Ports: []corev1.ContainerPort{{Name: d.word("http"), ContainerPort: port, Protocol: corev1.ProtocolTCP}}, VolumeMounts: mounts,
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
	for _, flag := range []string{"--config", "--upstream", "--cluster", "--queue"}[:d.IntN(5)] {
		c.Args = append(c.Args, flag+"="+d.suffix(4+d.IntN(20)))
	}
	if d.chance(85) {
		c.Resources.Requests = corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse(fmt.Sprint(d.number(10, 50, 100, 200, 250, 500, 1000), "m")),
			corev1.ResourceMemory: resource.MustParse(fmt.Sprint(d.number(64, 128, 200, 256, 512), "Mi")),
		}
		c.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(fmt.Sprint(d.number(512, 768, 1024, 2048, 4096), "Mi"))}
	}
	for _, field := range [][2]string{{"POD_NAME", "metadata.name"}, {"POD_NAMESPACE", "metadata.namespace"}, {"POD_IP", "status.podIP"}}[:d.IntN(4)] {
		c.Env = append(c.Env, corev1.EnvVar{Name: d.word(field[0]), ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: field[1]},
		}})
	}
	for _, common := range [][2]string{{"LOG_LEVEL", "info"}, {"ENVIRONMENT", "production"}, {"OTEL_EXPORTER_OTLP_ENDPOINT", "http://otel.observability:4317"}} {
		if d.chance(50) {
			c.Env = append(c.Env, corev1.EnvVar{Name: d.word(common[0]), Value: d.word(common[1])})
		}
	}
	for range d.IntN(9) {
		variable := corev1.EnvVar{Name: "APP_" + strings.ToUpper(d.suffix(4+d.IntN(12))), Value: d.suffix(2 + d.IntN(40))}
		if d.chance(20) {
			variable.Value, variable.ValueFrom = "", &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: d.suffix(8)},
			}
		}
		c.Env = append(c.Env, variable)
	}
	probe := func(path string) *corev1.Probe {
		if !d.chance(70) {
			return nil
		}
		return &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: d.word(path), Port: intstr.FromInt32(port), Scheme: corev1.URISchemeHTTP}},
			InitialDelaySeconds: int32(d.number(0, 5, 10, 30)), TimeoutSeconds: int32(d.number(1, 3, 5)), PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3,
		}
	}
	c.LivenessProbe, c.ReadinessProbe = probe("/healthz"), probe("/readyz")
	if d.chance(50) {
		c.SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(d.chance(50)), RunAsUser: new(int64(d.number(1000, 65534))),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
	return c
}
