// Package webhook gives a Cactus its defaults.
package webhook

import (
	"cmp"
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// DefaultWater is the ration of a cactus that asks for none.
const DefaultWater = 50

// SetupCactusWebhookWithManager serves the webhook that config/webhook.yaml names.
func SetupCactusWebhookWithManager(mgr ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &gardenv1.Cactus{}).WithDefaulter(cactusDefaulter{}).Complete()
}

type cactusDefaulter struct{}

func (cactusDefaulter) Default(_ context.Context, cactus *gardenv1.Cactus) error {
	cactus.Spec.Water = cmp.Or(cactus.Spec.Water, DefaultWater)
	return nil
}
