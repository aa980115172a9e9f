package kube_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/kube"
)

// listsOnAFake returns the lists that a factory makes for a first sync.
func listsOnAFake(t *testing.T, build func(kubernetes.Interface) informers.SharedInformerFactory) []string {
	lists := sets.New[string]()
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		f := build(client)
		t.Cleanup(f.Shutdown)
		f.StartWithContext(t.Context())
		must(t, f.WaitForCacheSyncWithContext(t.Context()).AsError())
		for _, action := range client.Actions() {
			if action.GetVerb() == "list" {
				lists.Insert(action.GetResource().String() + " in " + action.GetNamespace())
			}
		}
	})
	return sets.List(lists)
}

func TestEveryKindHasSeveralNamespacesOnAFake(t *testing.T) {
	var want []string
	for _, namespace := range []string{"east", "west"} {
		want = append(want, listsOnAFake(t, func(client kubernetes.Interface) informers.SharedInformerFactory {
			f := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace))
			requestAll(f)
			return f
		})...)
	}
	slices.Sort(want)
	want = slices.Compact(want)

	known := resources(t)
	for way, request := range map[string]func(informers.SharedInformerFactory){
		"accessors": func(f informers.SharedInformerFactory) { requestAll(f) },
		"ForResource": func(f informers.SharedInformerFactory) {
			for resource := range known {
				_, err := f.ForResource(resource)
				must(t, err)
			}
		},
	} {
		got := listsOnAFake(t, func(client kubernetes.Interface) informers.SharedInformerFactory {
			f := kube.NewSharedInformerFactoryWithOptions(client, 0, factory.WithNamespaces("east", "west"))
			request(f)
			return f
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("by %s (-client-go +ours):\n%s", way, diff)
		}
	}
}

// refusing is a clientset whose Pods cannot be listed.
type (
	refusing     struct{ kubernetes.Interface }
	refusingCore struct{ corev1client.CoreV1Interface }
	refusingPods struct{ corev1client.PodInterface }
)

var errRefused = errors.New("the wrapper refuses")

func (c refusing) CoreV1() corev1client.CoreV1Interface { return refusingCore{c.Interface.CoreV1()} }

func (c refusingCore) Pods(namespace string) corev1client.PodInterface {
	return refusingPods{c.CoreV1Interface.Pods(namespace)}
}

func (refusingPods) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	return nil, errRefused
}

func TestAWrapperIsCalledOnlyForTheKindThatItOverrides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &silentServer{requests: map[string]request{}}
		f := kube.NewSharedInformerFactory(refusing{kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://server.invalid", Transport: server, QPS: -1})}, 0)
		t.Cleanup(f.Shutdown)
		requestAll(f)
		f.StartWithContext(t.Context())
		synctest.Wait()

		var throughTheWrapper []string
		for _, status := range f.InformerStatus().Informers {
			if status.GlobalScheme != "" {
				throughTheWrapper = append(throughTheWrapper, status.Resource)
			}
		}
		if !slices.Equal(throughTheWrapper, []string{"pods.v1"}) {
			t.Errorf("these kinds are not read by our decoder: %v", throughTheWrapper)
		}
	})
}

func TestAWrappersErrorIsTheCauseOfAFailedWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := kube.NewSharedInformerFactory(refusing{fake.NewSimpleClientset()}, 0)
		t.Cleanup(f.Shutdown)
		f.Core().V1().Pods().Informer()
		f.StartWithContext(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.WaitForCacheSyncWithContext(ctx).AsError(); err == nil || !strings.Contains(err.Error(), errRefused.Error()) {
			t.Errorf("got %v", err)
		}
	})
}
