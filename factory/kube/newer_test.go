package kube_test

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/gensupport"
)

// noKinds is a table to which every kind is newer.
var noKinds = gensupport.NewTable[kubernetes.Interface]()

func newBareFactory(client kubernetes.Interface, options ...factory.Option) *gensupport.Factory[kubernetes.Interface, internalinterfaces.NewInformerFunc] {
	return gensupport.NewFactory[kubernetes.Interface, internalinterfaces.NewInformerFunc](client, 0, options)
}

func TestKindsNewerThanTheTableAskForWhatClientGoDoes(t *testing.T) {
	known := resources(t)
	want := firstRequests(t, "", func(client kubernetes.Interface) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactory(client, 0)
	})
	server := &silentServer{requests: map[string]request{}}
	synctest.Test(t, func(t *testing.T) {
		f := newBareFactory(kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://server.invalid", Transport: server, QPS: -1}))
		for kind, goType := range scheme.Scheme.AllKnownTypes() {
			guess, _ := meta.UnsafeGuessKindToResource(kind)
			if _, err := gensupport.ForResource(f, noKinds, guess); err == nil && reflect.TypeOf(known[guess]) != reflect.PointerTo(goType) {
				t.Errorf("%v is served, and client-go has no such informer", guess)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		f.StartWithContext(ctx)
		synctest.Wait()
		cancel()
		f.Shutdown()
	})
	// The plural of these cannot be told from the name.
	delete(want, "/api/v1/endpoints")
	if diff := cmp.Diff(want, server.requests); diff != "" {
		t.Errorf("(-client-go +ours):\n%s", diff)
	}
}

func TestANewerKindOnAFakeOrAWrapperGetsClientGosInformer(t *testing.T) {
	plain := kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://server.invalid"})
	type wrapper struct{ kubernetes.Interface }
	for client, ours := range map[kubernetes.Interface]bool{plain: true, wrapper{plain}: false, fake.NewClientset(): false} {
		f := newBareFactory(client)
		core.New(gensupport.ScopeWithTable(f, noKinds)).V1().Pods().Informer()
		// client-go's informer is bound to the namespace that it was built with.
		if err := f.Reload(t.Context(), factory.For(&corev1.Pod{}, factory.WithNamespaces("a", "b"))); (err == nil) != ours {
			t.Errorf("on a %T: %v", client, err)
		}
	}
}
