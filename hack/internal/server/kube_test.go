//go:build unix

package server_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestKube(t *testing.T) {
	must, ctx := servertest.Must, t.Context()
	s := servertest.Start(t, server.KubeWith(server.KubeOptions{Flags: []string{server.NoStreamingLists}}))
	namespaces := kubernetes.NewForConfigOrDie(s.Config()).CoreV1().Namespaces()
	get := func(ctx context.Context, name string) error {
		_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		return err
	}
	// eventually allows for a connection that the client has not yet seen close.
	eventually := func(t *testing.T, name string, want func(error) bool) {
		t.Helper()
		must(t, wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
			defer cancel()
			return want(get(ctx, name)), nil
		}))
	}
	must(t, s.EnsureNamespaces(ctx, "a", "b"))

	t.Run("flags", func(t *testing.T) {
		_, err := namespaces.Watch(ctx, metav1.ListOptions{SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan})
		if !apierrors.IsInvalid(err) {
			t.Errorf("a streaming list got %v", err)
		}
	})

	t.Run("users", func(t *testing.T) {
		user, err := s.User(ctx, "a", "reader")
		must(t, err)
		again, err := s.User(ctx, "a", "reader")
		must(t, err)
		if again.Token == user.Token {
			t.Error("the second token is the first")
		}
		mayList := func(namespace string, want bool) {
			t.Helper()
			_, err := kubernetes.NewForConfigOrDie(again.Config()).CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{})
			if want && err != nil || !want && !apierrors.IsForbidden(err) {
				t.Errorf("list in %q: got %v, want allowed to be %t", namespace, err, want)
			}
		}
		for _, namespace := range []string{"a", ""} {
			revoke, err := user.Grant(ctx, namespace, "", "secrets", "list")
			must(t, err)
			mayList("a", true)
			mayList("b", namespace == "")
			must(t, revoke(ctx))
			mayList("a", false)
		}
	})

	t.Run("pause", func(t *testing.T) {
		must(t, s.Pause())
		eventually(t, "a", func(err error) bool { return errors.Is(err, context.DeadlineExceeded) })
		must(t, s.Resume())
		must(t, get(ctx, "a"))
	})

	t.Run("restart and restore", func(t *testing.T) {
		snapshot, err := s.Snapshot(ctx)
		must(t, err)
		must(t, s.EnsureNamespaces(ctx, "later"))
		must(t, s.Kill())
		eventually(t, "later", func(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) })
		must(t, s.Restart(ctx))
		must(t, get(ctx, "later"))

		must(t, s.Restore(ctx, snapshot))
		must(t, get(ctx, "a"))
		if err := get(ctx, "later"); !apierrors.IsNotFound(err) {
			t.Errorf("what was made after the snapshot: got %v", err)
		}
	})
}
