package leader

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type noWrites struct{ *testing.T }

func (n noWrites) RoundTrip(*http.Request) (*http.Response, error) {
	n.Error("the write was sent")
	return nil, errors.New("sent")
}

// A fake clock cannot pause a process, so this ages the last renewal with no timer firing.
func TestTheGateWaitsForNoTimerAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, err := NewWithLock(&resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: "default", Name: "lock"},
			Client:     fake.NewSimpleClientset().CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "a"},
		}, Config{})
		if err != nil {
			t.Fatal(err)
		}
		lock := newLock(e.resource, e.hangUp, &e.status, func(string) {})
		c, err := startCampaign(t.Context(), &e.config, lock, false)
		if err != nil {
			t.Fatal(err)
		}
		defer c.wait()

		how, err := c.serve(t.Context(), &e.gate, func(term context.Context) error {
			synctest.Wait()
			lock.mu.Lock()
			lock.renewed.sent = lock.renewed.sent.Add(-time.Minute)
			lock.mu.Unlock()

			_, err := e.WriteGate()(noWrites{t}).RoundTrip(&http.Request{Method: http.MethodPut})
			if !errors.Is(err, ErrLeaseLost) || !errors.Is(context.Cause(term), ErrLeaseLost) {
				t.Errorf("the write got %v, and the term's cause is %v", err, context.Cause(term))
			}
			return err
		})
		if how != lost || err != nil {
			t.Errorf("work that returned the refusal would end Run with %v", err)
		}
	})
}
