package constructor

import (
	"cases/api"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func newClient() client.Client { return nil }

func TestOnAFake(*testing.T) {
	api.Install(newClient().Scheme()) // want `a client's scheme in a test`
}
