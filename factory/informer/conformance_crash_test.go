package informer_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

func (s *subject) onAdd(f func(*gardenv1.Cactus)) {
	_, err := s.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { f(obj.(*gardenv1.Cactus)) }})
	must(s.T, err)
}

// endings end the process. Each is under what it prints last.
var endings = map[string]func(*subject){
	"panic: in a handler": func(s *subject) {
		s.onAdd(func(*gardenv1.Cactus) { panic("in a handler") })
		s.run()
	},
	"panic: in a list": func(s *subject) {
		s.listing().page = func(metav1.ListOptions) (runtime.Object, error) { panic("in a list") }
		s.run()
	},
	"panic: cache *v1.Cactus modified": func(s *subject) {
		s.onAdd(func(cactus *gardenv1.Cactus) {
			time.Sleep(time.Second / 2) // The detector looks once a second.
			cactus.Spec.Water++
		})
		s.run()
	},
	"panic: data inconsistency detected": func(s *subject) {
		src := s.streaming()
		s.run()
		src.send(watch.Added, at("5", "unlisted", 1))
		src.endList("5")
	},
	"running with a nil stop channel": func(s *subject) {
		s.listing()
		s.onAdd(func(*gardenv1.Cactus) {
			fmt.Println("running with a nil stop channel")
			os.Exit(1)
		})
		s.Run(nil)
	},
}

func TestWhatEndsTheProcess(t *testing.T) {
	const endingVariable, implementationVariable = "TEST_ENDING", "TEST_IMPLEMENTATION"
	if ending := endings[os.Getenv(endingVariable)]; ending != nil {
		on(t, implementations[os.Getenv(implementationVariable)], func(s *subject) {
			ending(s)
			time.Sleep(time.Minute)
		})
		return
	}

	self, err := os.Executable()
	must(t, err)
	for want := range endings {
		for name := range implementations {
			child := exec.Command(self, "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), endingVariable+"="+want, implementationVariable+"="+name, "KUBE_CACHE_MUTATION_DETECTOR=true",
				fmt.Sprint("KUBE_WATCHLIST_INCONSISTENCY_DETECTOR=", strings.Contains(want, "inconsistency")))
			if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
				t.Errorf("%s: want %q, got %v:\n%s", name, want, err, output)
			}
		}
	}
}
