package constructor

import (
	"cases/api"
	"testing"

	"github.com/onsi/ginkgo"
)

func TestNew(t *testing.T) {
	New()
	t.Run("again", func(*testing.T) { New() })
	Reloaded()
	NewHook().Fire()
	api.Install(api.Scheme) // want `after goroutines`
}

var _ = ginkgo.It("builds", func() { New() }, New)
