package factory_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/factory/leader"
)

// podCounter stands for a controller that was written for client-go.
type podCounter struct{ pods cache.SharedIndexInformer }

func NewController(pods coreinformers.PodInformer) podCounter { return podCounter{pods.Informer()} }

func (c podCounter) Run(ctx context.Context) error {
	if cache.WaitForCacheSync(ctx.Done(), c.pods.HasSynced) {
		fmt.Println("pods:", len(c.pods.GetStore().List()))
	}
	return nil
}

// A controller that is built on a view in each term gets what a restart would give it, with the cache warm.
func Example_view() {
	ctx := context.Background()
	f := kube.NewSharedInformerFactory(fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}), 0)
	elector, err := leader.New(nil, leader.Config{Disabled: true}) // The example has no cluster.
	if err != nil {
		log.Fatal(err)
	}
	defer f.Shutdown()

	err = elector.Run(ctx, func(term context.Context) error {
		view := f.View(term)
		controller := NewController(view.Core().V1().Pods())
		view.Start(term.Done())
		return controller.Run(term)
	})
	fmt.Println(err)
	// Output:
	// pods: 1
	// <nil>
}
