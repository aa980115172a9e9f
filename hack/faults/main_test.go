//go:build unix

// Package faults checks that informers ride out a failing control plane, on real
// API servers behind a proxy.
//
// A fault is a value, a rig is a factory with witnesses around it, and endure puts
// rigs through a fault and makes every check.
package faults

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/metrics"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

// patience bounds every wait. No test should come near it.
const patience = 3 * time.Minute

var (
	must = servertest.Must
	soak = os.Getenv("SOAK") != ""

	// globalLog has what was logged through no context.
	globalLog transcript
)

func TestMain(m *testing.M) {
	klog.SetLogger(globalLog.logger())
	metrics.Register(metrics.RegisterOpts{RequestResult: resultMetric{}, RequestLatency: latencyMetric{}})
	goleak.VerifyTestMain(m)
}

// await polls until check returns nil, and otherwise returns its last error.
func await(ctx context.Context, limit time.Duration, check func() error) (last error) {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if last != nil {
		return last
	}
	return err
}

// together runs subtests all at once, however few the processors: they mostly wait.
type together struct {
	sync.WaitGroup
	t *testing.T
}

func (g *together) run(name string, test func(*testing.T)) { g.Go(func() { g.t.Run(name, test) }) }
