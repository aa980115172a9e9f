package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// dice makes up values. The same seed gives the same ones.
type dice struct{ *rand.Rand }

func newDice(seed, stream int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), uint64(stream)))} }

func (d dice) hex(digits int) string {
	text := make([]byte, digits)
	for i := range text {
		text[i] = "0123456789abcdef"[d.IntN(16)]
	}
	return string(text)
}

func (d dice) uid() types.UID {
	return types.UID(strings.Join([]string{d.hex(8), d.hex(4), d.hex(4), d.hex(4), d.hex(12)}, "-"))
}

func (d dice) time() metav1.Time {
	return metav1.NewTime(time.Unix(1_750_000_000+d.Int64N(10_000_000), 0))
}

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// owns returns a managedFields entry. In fields, ' stands for a quote.
func owns(manager, apiVersion, subresource string, at metav1.Time, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion, Subresource: subresource,
		Time: &at, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(strings.ReplaceAll(fields, "'", `"`)),
	}
}

// newPod returns a running pod of a Deployment. There are about ten to a
// Deployment, which share its template, and they come in no particular order.
func newPod(n, of int) object {
	own := newDice(n, 0)
	deployment := own.IntN(of/10 + 1)
	shared := newDice(deployment, 1)
	app := shared.pick("billing", "search", "gateway", "catalog", "ingest") + "-" + shared.hex(5)
	hash, owner, started := shared.hex(10), shared.uid(), own.time()
	token, node := "kube-api-access-"+own.hex(5), own.IntN(of/30+1)
	hostIP, podIP := fmt.Sprintf("10.0.%d.%d", node/250, node%250), fmt.Sprintf("10.%d.%d.%d", 64+n>>16, n>>8&255, n&255)

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-%s-%05x", app, hash, n), GenerateName: app + "-" + hash + "-",
			Namespace: fmt.Sprintf("team-%02d", deployment%40), UID: own.uid(), Generation: 1, CreationTimestamp: started,
			Labels: map[string]string{
				"app.kubernetes.io/name": app, "app.kubernetes.io/version": fmt.Sprintf("1.%d.%d", shared.IntN(40), shared.IntN(9)),
				"pod-template-hash": hash,
			},
			Annotations: map[string]string{"checksum/config": shared.hex(64), "prometheus.io/scrape": "true"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: owner, Controller: new(true), BlockOwnerDeletion: new(true)},
			},
		},
		Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
				DefaultMode: new(int32(0o644)),
				Sources: []corev1.VolumeProjection{
					{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{ExpirationSeconds: new(int64(3607)), Path: "token"}},
					{ConfigMap: &corev1.ConfigMapProjection{
						LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
						Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
					}},
				},
			}}}},
			RestartPolicy: corev1.RestartPolicyAlways, TerminationGracePeriodSeconds: new(int64(30)), DNSPolicy: corev1.DNSClusterFirst,
			ServiceAccountName: app, DeprecatedServiceAccount: app, NodeName: fmt.Sprintf("worker-%04d", node),
			SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true)}, SchedulerName: "default-scheduler",
			Priority: new(int32(0)), EnableServiceLinks: new(true), PreemptionPolicy: new(corev1.PreemptLowerPriority),
		},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBurstable, StartTime: &started,
			HostIP: hostIP, HostIPs: []corev1.HostIP{{IP: hostIP}}, PodIP: podIP, PodIPs: []corev1.PodIP{{IP: podIP}},
		},
	}
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	var containerFields, conditionFields []string
	for _, name := range []string{app, "proxy"}[:1+shared.IntN(4)/3] {
		container, fields := newContainer(name, token, shared)
		containerFields = append(containerFields, fields)
		pod.Spec.Containers = append(pod.Spec.Containers, container)
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: name, Ready: true, Started: new(true), RestartCount: own.Int32N(3), Image: container.Image,
			ImageID: "registry.example/" + name + "@sha256:" + shared.hex(64), ContainerID: "containerd://" + own.hex(64),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: own.time()}},
		})
	}
	for _, condition := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: own.time()})
		conditionFields = append(conditionFields,
			`'k:{\'type\':\'`+string(condition)+`\'}':{'.':{},'f:lastProbeTime':{},'f:lastTransitionTime':{},'f:status':{},'f:type':{}}`)
	}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{
		owns("kube-controller-manager", "v1", "", started,
			`{'f:metadata':{'f:annotations':{'.':{},'f:checksum/config':{},'f:prometheus.io/scrape':{}},'f:generateName':{},`+
				`'f:labels':{'.':{},'f:app.kubernetes.io/name':{},'f:app.kubernetes.io/version':{},'f:pod-template-hash':{}},`+
				`'f:ownerReferences':{'.':{},'k:{\'uid\':\'`+string(owner)+`\'}':{}}},'f:spec':{'f:containers':{`+strings.Join(containerFields, ",")+
				`},'f:dnsPolicy':{},'f:enableServiceLinks':{},'f:restartPolicy':{},'f:schedulerName':{},'f:securityContext':{'.':{},'f:runAsNonRoot':{}},`+
				`'f:serviceAccount':{},'f:serviceAccountName':{},'f:terminationGracePeriodSeconds':{}}}`),
		owns("kubelet", "v1", "status", own.time(),
			`{'f:status':{'f:conditions':{`+strings.Join(conditionFields[:4], ",")+`},'f:containerStatuses':{},'f:hostIP':{},'f:hostIPs':{},'f:phase':{},`+
				`'f:podIP':{},'f:podIPs':{'.':{},'k:{\'ip\':\'`+podIP+`\'}':{'.':{},'f:ip':{}}},'f:startTime':{}}}`),
	}
	return pod
}

// newContainer also returns the container's part of managedFields.
func newContainer(name, token string, d dice) (corev1.Container, string) {
	port := 8000 + d.Int32N(1000)
	container := corev1.Container{
		Name: name, Image: fmt.Sprintf("registry.example/%s:%s", name, d.hex(7)), ImagePullPolicy: corev1.PullIfNotPresent,
		Args:  []string{fmt.Sprintf("--listen=:%d", port), "--log-level=" + d.pick("info", "debug", "warn")},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: port, Protocol: corev1.ProtocolTCP}},
		Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(d.pick("512Mi", "1Gi", "2Gi"))},
			Requests: corev1.ResourceList{
				corev1.ResourceCPU:    resource.MustParse(d.pick("50m", "100m", "250m", "1")),
				corev1.ResourceMemory: resource.MustParse(d.pick("64Mi", "128Mi", "256Mi")),
			},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: token, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromString("http"), Scheme: corev1.URISchemeHTTP}},
			TimeoutSeconds: 1, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3,
		},
		TerminationMessagePath: corev1.TerminationMessagePathDefault, TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
	fields := `'k:{\'name\':\'` + name + `\'}':{'.':{},'f:args':{},'f:env':{'.':{}`
	for range 1 + d.IntN(5) {
		variable := corev1.EnvVar{Name: "APP_" + strings.ToUpper(d.hex(6)), Value: d.hex(4 + d.IntN(24))}
		container.Env = append(container.Env, variable)
		fields += `,'k:{\'name\':\'` + variable.Name + `\'}':{'.':{},'f:name':{},'f:value':{}}`
	}
	return container, fields + `},'f:image':{},'f:imagePullPolicy':{},'f:name':{},'f:ports':{'.':{},'k:{\'containerPort\':` + fmt.Sprint(port) +
		`,\'protocol\':\'TCP\'}':{'.':{},'f:containerPort':{},'f:name':{},'f:protocol':{}}},'f:readinessProbe':{'.':{},'f:failureThreshold':{},` +
		`'f:httpGet':{'.':{},'f:path':{},'f:port':{},'f:scheme':{}},'f:periodSeconds':{},'f:successThreshold':{},'f:timeoutSeconds':{}},` +
		`'f:resources':{'.':{},'f:limits':{'.':{},'f:memory':{}},'f:requests':{'.':{},'f:cpu':{},'f:memory':{}}},` +
		`'f:terminationMessagePath':{},'f:terminationMessagePolicy':{}}`
}

// newCactus returns a small custom resource, as kubectl apply and a controller
// would leave it.
func newCactus(n, _ int) object {
	d := newDice(n, 2)
	name, namespace := fmt.Sprintf("%s-%06d", d.pick("saguaro", "cholla", "opuntia"), n), fmt.Sprintf("team-%02d", d.IntN(40))
	spec := gardenv1.CactusSpec{Greenhouse: "greenhouse-" + d.hex(3), Water: 1 + d.Int32N(500)}
	apiVersion, generation := gardenv1.SchemeGroupVersion.String(), 1+d.Int64N(20)
	return &gardenv1.Cactus{
		TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: "Cactus"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: namespace, UID: d.uid(), Generation: generation, CreationTimestamp: d.time(),
			Labels:     map[string]string{"bed": d.hex(3)},
			Finalizers: []string{"garden.example/repot"},
			Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: fmt.Sprintf(
				`{"apiVersion":%q,"kind":"Cactus","metadata":{"annotations":{},"name":%q,"namespace":%q},"spec":{"greenhouse":%q,"water":%d}}`+"\n",
				apiVersion, name, namespace, spec.Greenhouse, spec.Water)},
			ManagedFields: []metav1.ManagedFieldsEntry{
				owns("kubectl-client-side-apply", apiVersion, "", d.time(),
					`{'f:metadata':{'f:annotations':{'.':{},'f:`+corev1.LastAppliedConfigAnnotation+`':{}},'f:labels':{'.':{},'f:bed':{}}},'f:spec':{'.':{},'f:greenhouse':{},'f:water':{}}}`),
				owns("gardener", apiVersion, "status", d.time(), `{'f:status':{'.':{},'f:observedGeneration':{}}}`),
			},
		},
		Spec:   spec,
		Status: gardenv1.CactusStatus{ObservedGeneration: generation},
	}
}
