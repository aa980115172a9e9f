// Command binary is a controller in outline, with the imports of sample-controller. It is built
// with and without the tag "safe" only to compare the sizes.
package main

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		klog.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client := kubernetes.NewForConfigOrDie(config)
	events := record.NewBroadcaster()
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	recorder := events.NewRecorder(scheme.Scheme, corev1.EventSource{})
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())

	f := newFactory(client, 0)
	deployments := f.Apps().V1().Deployments()
	enqueue := func(obj any) { queue.Add(cache.MetaObjectToName(obj.(metav1.Object))) }
	if _, err := deployments.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue}); err != nil {
		return err
	}
	f.Start(ctx.Done())
	f.WaitForCacheSync(ctx.Done())
	for {
		name, _ := queue.Get()
		if deployment, err := deployments.Lister().Deployments(name.Namespace).Get(name.Name); err == nil {
			recorder.Event(deployment, corev1.EventTypeNormal, "Seen", "The controller has seen it")
		}
		queue.Done(name)
	}
}
