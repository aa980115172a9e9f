package factory_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
)

func ExampleKeepFields() {
	clientset := fake.NewClientset(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       corev1.PodSpec{NodeName: "north", Containers: []corev1.Container{{Name: "main"}}},
	})
	f := kube.NewSharedInformerFactoryWithOptions(clientset, 0,
		factory.ShareEqualParts(true), factory.DropManagedFields(true),
		factory.For(&corev1.Pod{}, factory.KeepFields("metadata.labels", "spec.nodeName", "status.phase")))
	pods := f.Core().V1().Pods().Lister()

	ctx, cancel := context.WithCancel(context.Background())
	f.StartWithContext(ctx)
	f.WaitForCacheSync(ctx.Done())
	pod, err := pods.Pods("default").Get("web")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pod.Spec.NodeName, len(pod.Spec.Containers))
	cancel()
	f.Shutdown()
	// Output: north 0
}
