package controllerruntime

import (
	"context"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// With an index, the manager waits for the informer. Without, only the controller does.
func TestStartNamesAMissingGrant(t *testing.T) {
	for name, indexed := range map[string]bool{"with a field index": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			c := onKube(t)
			user, err := running.User(c.ctx, c.namespace(), "nobody")
			must(t, err)
			options := c.options()
			options.Controller.CacheSyncTimeout = 4 * time.Second
			m := c.replica(user.Access, options)
			// Discovery is done first, so that the timeout has only the refusal to cover.
			_, err = m.GetRESTMapper().RESTMapping(gardenv1.SchemeGroupVersion.WithKind("Cactus").GroupKind())
			must(t, err)
			if indexed {
				must(t, m.GetFieldIndexer().IndexField(c.ctx, &gardenv1.Cactus{}, "none", func(client.Object) []string { return nil }))
			}
			must(t, builder.ControllerManagedBy(m).For(&gardenv1.Cactus{}).Complete(reconcile.Func(
				func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })))

			result := make(chan error, 1)
			go func() { result <- m.Start(c.ctx) }()
			err = receive(c, "Start returns", result)
			const grant = `grant the verbs "list" and "watch" on resource "cacti"`
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), grant) || !strings.Contains(err.Error(), user.Name) {
				t.Errorf("got %v, want a Forbidden that names %s and says: %s", err, user.Name, grant)
			}
			t.Log(err)
		})
	}
}
