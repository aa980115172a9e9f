package leader_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/kube"
)

func TestTheExamplesQueueBeginsNoItemAfterItsTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := make([]runtime.Object, 50)
		for n := range pods {
			pods[n] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("web-", n)}}
		}
		informers := kube.NewSharedInformerFactory(fake.NewClientset(pods...), 0)
		defer informers.Shutdown()

		// The first term ends in its third item, and the second does all that was left.
		for _, items := range []int{3, len(pods)} {
			term, end := context.WithCancel(t.Context())
			begun := map[cache.ObjectName]bool{}
			err := control(term, informers.View(term), func(pod cache.ObjectName) {
				if begun[pod] = true; len(begun) == items {
					synctest.Wait() // The rest are in the queue.
					end()
				}
			})
			if end(); err != nil || len(begun) != items {
				t.Errorf("a term that ended in item %d began %d, and returned %v", items, len(begun), err)
			}
		}
	})
}
