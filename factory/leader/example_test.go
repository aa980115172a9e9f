package leader_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/workqueue"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/factory/leader"
)

// Each term builds its controller on a view, which shares the factory's caches. Informers that
// the factory has started run through standby, so a new leader works at once.
func Example_runningThroughStandby() {
	ctx, cancel := context.WithCancel(context.Background())
	informers := kube.NewSharedInformerFactory(clientset(), 0)
	defer informers.Shutdown()
	defer cancel()
	informers.Core().V1().Pods().Informer()
	informers.StartWithContext(ctx)

	err := elector().Run(ctx, func(term context.Context) error {
		return control(term, informers.View(term), func(pod cache.ObjectName) {
			fmt.Println("reconciled", pod)
			cancel() // A real program would go on.
		})
	})
	fmt.Println(err)
	// Output:
	// reconciled default/web
	// <nil>
}

// Informers that only views have started stop between terms. They cost the server nothing
// on standby, and keep their caches for the next term.
func Example_stoppedBetweenTerms() {
	ctx, cancel := context.WithCancel(context.Background())
	informers := kube.NewSharedInformerFactory(clientset(), 0)
	defer informers.Shutdown()
	defer cancel()

	err := elector().Run(ctx, func(term context.Context) error {
		return control(term, informers.View(term), func(pod cache.ObjectName) {
			fmt.Println("reconciled", pod)
			cancel() // A real program would go on.
		})
	})
	fmt.Println(err)
	// Output:
	// reconciled default/web
	// <nil>
}

// control is one term's controller. The view syncs once it has the last leader's writes, tells
// the handler of every object, and removes the handler when the term ends.
func control(term context.Context, view kube.SharedInformerFactory, reconcile func(cache.ObjectName)) error {
	queue := workqueue.NewTyped[cache.ObjectName]()
	context.AfterFunc(term, queue.ShutDown)
	pods := view.Core().V1().Pods().Informer()
	if _, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { queue.Add(cache.MetaObjectToName(obj.(*corev1.Pod))) },
	}); err != nil {
		return err
	}
	view.StartWithContext(term)
	if !cache.WaitForCacheSync(term.Done(), pods.HasSynced) {
		return nil // The term is over.
	}
	for {
		pod, _ := queue.Get()
		select {
		case <-term.Done(): // Ask the term, since a queue that is shut down still hands out what it holds.
			return nil
		default:
			reconcile(pod)
			queue.Done(pod)
		}
	}
}

func ExampleConfig_AddFlags() {
	config := leader.Config{Namespace: "garden", Name: "gardener"}
	flags := flag.NewFlagSet("gardener", flag.ExitOnError)
	config.AddFlags(flags)
	_ = flags.Parse([]string{"--leader-elect-renew-deadline=20s"}) // It exits on an error.

	_, err := leader.New(&rest.Config{}, config)
	fmt.Println(err)
	// Output:
	// leader election: LeaseDuration (15s) must be longer than RenewDeadline (20s)
}

func ExampleElector_Run() {
	err := elector().Run(context.Background(), func(term context.Context) error {
		fmt.Println("leading:", term.Err() == nil)
		return nil
	})
	if errors.Is(err, leader.ErrWorkStuck) {
		log.Fatal(err) // Wait for nothing: another replica is about to lead.
	}
	// Output: leading: true
}

func ExampleElector_WriteGate() {
	restConfig := &rest.Config{Host: "https://cluster.invalid"}
	elector, err := leader.New(restConfig, leader.Config{Namespace: "garden", Name: "gardener"})
	if err != nil {
		log.Fatal(err)
	}
	restConfig.Wrap(elector.WriteGate()) // Before any client is built.
	client := kubernetes.NewForConfigOrDie(restConfig)

	err = client.CoreV1().Pods("garden").Delete(context.Background(), "web", metav1.DeleteOptions{})
	fmt.Println(errors.Unwrap(err))
	// Output: leader election: the write was not sent, because this replica is not leading
}

func ExampleNewWithLock() {
	leases := clientset().CoordinationV1()
	elector, err := leader.NewWithLock(&resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: "garden", Name: "gardener"},
		Labels:     map[string]string{"app": "gardener"},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: "replica-1"},
	}, leader.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = elector.Run(context.Background(), func(term context.Context) error {
		lease, err := leases.Leases("garden").Get(term, "gardener", metav1.GetOptions{})
		if err == nil {
			fmt.Println(*lease.Spec.HolderIdentity, lease.Labels)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// replica-1 map[app:gardener]
	// <nil>
}

// elector is disabled so that the examples need no cluster.
func elector() *leader.Elector {
	e, err := leader.New(nil, leader.Config{Namespace: "garden", Name: "gardener", Disabled: true})
	if err != nil {
		log.Fatal(err)
	}
	return e
}

func clientset() *fake.Clientset {
	return fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}})
}
