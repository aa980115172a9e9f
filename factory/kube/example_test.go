package kube_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/safeinformer/safeinformer/factory/kube"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "till"}})
	f := kube.NewSharedInformerFactory(client, 0)
	defer f.Shutdown()
	defer cancel()

	// Code that knows only client-go can take the factory.
	var plain informers.SharedInformerFactory = f
	pods := plain.Core().V1().Pods().Lister()

	for range 2 {
		f.StartWithContext(ctx)
		if err := f.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
			fmt.Println(err)
		}
		if pod, err := pods.Pods("shop").Get("till"); err == nil {
			fmt.Println(pod.Name)
		}
		if err := f.Stop(ctx); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// till
	// till
}
