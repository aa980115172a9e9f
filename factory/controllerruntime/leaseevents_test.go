package controllerruntime

import (
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// This runs no manager, since controller-runtime's leaks goroutines when it is given a broadcaster.
func TestTheLeasesEventsGoToTheProgramsBroadcaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broadcaster, reasons := record.NewBroadcaster(), make(chan string, 1)
		defer broadcaster.Shutdown()
		broadcaster.StartEventWatcher(func(e *corev1.Event) { reasons <- e.Reason })
		options := manager.Options{LeaderElectionNamespace: "default", LeaderElectionID: "gardener"}
		options.EventBroadcaster = broadcaster //nolint:staticcheck // Programs still set it.
		server := apitest.New()
		e, err := newElection(server.Config(), options, nil, logr.Discard())
		apitest.Must(t, err)

		defer e.events.start(t.Context())()
		e.events.Eventf(&coordinationv1.Lease{TypeMeta: metav1.TypeMeta{Kind: "Lease", APIVersion: "coordination.k8s.io/v1"}}, corev1.EventTypeNormal, "LeaderElection", "won")
		if synctest.Wait(); len(reasons) != 1 || len(server.TakeRequests()) != 1 {
			t.Error("the event has not reached both the broadcaster's watcher and the server")
		}
	})
}
