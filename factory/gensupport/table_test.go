package gensupport_test

import (
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/gensupport"
)

type (
	clientset   interface{ Pods() }
	constructor func(clientset, time.Duration) cache.SharedIndexInformer
)

// requestPods asks as an accessor does whose kind is not in the table.
func requestPods(f *gensupport.Factory[clientset, constructor]) cache.SharedIndexInformer {
	requester, _, _ := gensupport.ScopeWithTable(f, gensupport.NewTable[clientset]())
	return requester.InformerFor(&corev1.Pod{}, func(clientset, time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, cache.Indexers{"stock": cache.MetaNamespaceIndexFunc})
	})
}

func TestAKindThatTheTableLacksIsServedAndLogged(t *testing.T) {
	var logged strings.Builder
	klog.SetLoggerWithOptions(funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{}), klog.ContextualLogger(true))
	defer klog.ClearLogger()

	informer := requestPods(gensupport.NewFactory[clientset, constructor](nil, 0, nil))

	if informer.GetIndexer().GetIndexers()["stock"] == nil {
		t.Error("the informer is not the stock constructor's")
	}
	if !strings.Contains(logged.String(), "*v1.Pod") {
		t.Errorf("the log does not name the kind: %q", &logged)
	}
}

func TestAKindThatTheTableLacksCannotChangeItsScope(t *testing.T) {
	f := gensupport.NewFactory[clientset, constructor](nil, 0, nil)
	requestPods(f)

	if err := f.Reload(t.Context(), factory.WithResync(time.Minute), gensupport.WithNamespace("")); err != nil {
		t.Error(err)
	}
	if err := f.Reload(t.Context(), factory.WithNamespaces("east")); err == nil || !strings.Contains(err.Error(), "run safe-informer-gen again") {
		t.Errorf("got %v", err)
	}
}
