// Package specs runs the specs that upstream-specs.sh copies beside this file.
package specs

import (
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/safeinformer/safeinformer/factory/controllerruntime"
	"github.com/safeinformer/safeinformer/hack/internal/server"
	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// cfg is how the specs reach their server.
var cfg *rest.Config

// cacheUnderTest stands wherever the specs had cache.New.
var cacheUnderTest = controllerruntime.NewCache

func TestSpecs(t *testing.T) {
	// The specs create Pods, and no controller is there to create their service account.
	withoutAccounts := server.KubeOptions{Flags: []string{"--disable-admission-plugins=ServiceAccount"}}
	cfg = servertest.Start(t, server.KubeWith(withoutAccounts)).Config()
	log.SetLogger(ginkgo.GinkgoLogr)
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "controller-runtime's specs on NewCache")
}
