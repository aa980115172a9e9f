package apitest

import (
	"flag"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// Main is a TestMain that checks for leaked goroutines. It also fixes the seed of
// property tests, unless -rapid.seed is given.
func Main(m *testing.M) {
	if seed := flag.Lookup("rapid.seed"); seed != nil {
		if err := seed.Value.Set("1"); err != nil {
			panic(err)
		}
	}
	klog.SetLogger(logr.Discard())
	// The default handlers pace themselves by the real clock, which a bubble lacks.
	utilruntime.ErrorHandlers = nil
	goleak.VerifyTestMain(m)
}

// Expect waits until the bubble is idle, and checks the calls since the last time.
func (r *Recorder) Expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	Equal(t, "handler calls", r.Take(), want...)
}

// Equal fails the test unless got is the wanted strings, in order.
func Equal(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
