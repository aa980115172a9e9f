package informer_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// As in client-go, these faults of the user's end the process.
func TestPanicsAreNotSwallowed(t *testing.T) {
	const inChild = "TEST_PANIC"
	onAdd := func(s *subject, f func(*gardenv1.Cactus)) {
		_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { f(obj.(*gardenv1.Cactus)) }})
		must(s.T, err)
	}
	faults := map[string]func(*subject){
		"panic: in a handler": func(s *subject) { onAdd(s, func(*gardenv1.Cactus) { panic("in a handler") }) },
		"panic: in a list": func(s *subject) {
			lw := scripted(nil)
			lw.ListWithContextFunc = func(context.Context, metav1.ListOptions) (runtime.Object, error) { panic("in a list") }
			s.SharedIndexInformer = informer.New(lw, nil, 0, nil)
		},
		"panic: cache *v1.Cactus modified": func(s *subject) {
			onAdd(s, func(cactus *gardenv1.Cactus) {
				time.Sleep(time.Second / 2) // The detector looks once a second.
				cactus.Spec.Water++
			})
		},
	}
	if fault := faults[os.Getenv(inChild)]; fault != nil {
		on(t, informer.New, func(s *subject) {
			fault(s)
			s.run()
			time.Sleep(time.Minute)
		})
		return
	}

	self, err := os.Executable()
	must(t, err)
	for want := range faults {
		child := exec.Command(self, "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"="+want, "KUBE_CACHE_MUTATION_DETECTOR=true")
		if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %v:\n%s", want, err, output)
		}
	}
}
