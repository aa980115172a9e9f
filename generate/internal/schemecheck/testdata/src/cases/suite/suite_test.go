package suite

import (
	"cases/api"
	"testing"

	"github.com/onsi/ginkgo"
)

func TestMain(m *testing.M) {
	api.Register()
	m.Run()
	api.Register() // want `after goroutines`
}

func TestIt(*testing.T) { setUp() }

func setUp() { api.Register() } // want `in a test`

var (
	_ = ginkgo.BeforeSuite(func() { api.Register() })
	_ = ginkgo.It("registers", func() { api.Register() }) // want `in a callback`
)
