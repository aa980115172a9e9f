package gensupport_test

import (
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/gensupport"
)

func TestAKindThatTheTableLacksIsServedAndLogged(t *testing.T) {
	var logged strings.Builder
	klog.SetLoggerWithOptions(funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{}), klog.ContextualLogger(true))
	defer klog.ClearLogger()

	type clientset interface{ Pods() }
	type constructor func(clientset, time.Duration) cache.SharedIndexInformer
	f := gensupport.NewFactory[clientset, constructor](nil, 0, nil)
	requester, _, _ := gensupport.ScopeWithTable(f, gensupport.NewTable[clientset]())
	informer := requester.InformerFor(&corev1.Pod{}, func(clientset, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, cache.Indexers{"stock": cache.MetaNamespaceIndexFunc})
	})

	if informer.GetIndexer().GetIndexers()["stock"] == nil {
		t.Error("the informer is not the stock constructor's")
	}
	if !strings.Contains(logged.String(), "*v1.Pod") {
		t.Errorf("the log does not name the kind: %q", &logged)
	}
}
