//go:build clientgo37

package kube_test

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestTypedWrappersShareOneInformer(t *testing.T) {
	both(t, func(s *subject) {
		var names []string
		registration, err := s.Core().V1().Pods().TypedInformer().AddTypedEventHandler(coreinformers.PodHandlerFuncs{
			AddFunc: func(added *corev1.Pod) { names = append(names, added.Name) },
		})
		must(s.T, err)
		s.expect("one indexer", s.pods().GetIndexer() == s.pods().GetIndexer(), true)
		s.start()
		must(s.T, cache.ShutDownEventHandler(s.pods(), registration))
		must(s.T, s.client.Tracker().Add(pod("depot", "crane")))
		synctest.Wait()
		s.expect("adds", names, []string{"till"})

		inShop, err := s.pods().GetIndexer().Index(cache.NamespaceIndex, &metav1.ObjectMeta{Namespace: "shop"})
		must(s.T, err)
		inDepot, err := s.Core().V1().Pods().Lister().Pods("depot").List(labels.Everything())
		must(s.T, err)
		s.expect("by namespace", []int{len(inShop), len(inDepot)}, []int{1, 1})
	})
}
