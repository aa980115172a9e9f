package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/kube"
	"github.com/safeinformer/safeinformer/factory/leader"
)

func TestHealthzFailsOnlyWhileWorkIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		client := fake.NewClientset()
		client.PrependReactor("*", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("the server is down")
		})
		elector, err := leader.NewWithLock(&resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardener"},
			Client:    client.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: "a"},
		}, defaultElection)
		must(t, err)
		handler := newServer(kube.NewSharedInformerFactory(client, 0), elector).Handler
		expectAfter := func(d time.Duration, code int, text string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/healthz", nil))
			if reply.Code != code || !strings.Contains(reply.Body.String(), text) {
				t.Errorf("got %d %q, want %d with %q", reply.Code, reply.Body, code, text)
			}
		}

		unstick := make(chan struct{})
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() {
			if err := elector.Run(klog.NewContext(t.Context(), logr.Discard()), func(context.Context) error { <-unstick; return nil }); err != nil {
				t.Error(err)
			}
		})
		expectAfter(time.Second, http.StatusOK, "Leading")
		down.Store(true) // The lease expires at 15 s, and work gets 20 s more.
		expectAfter(33*time.Second, http.StatusOK, "Stuck")
		expectAfter(2*time.Second, http.StatusInternalServerError, leader.ErrWorkStuck.Error())
		close(unstick)
		expectAfter(time.Minute, http.StatusOK, "Unreachable")
	})
}
