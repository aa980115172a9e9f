package kube_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
)

const (
	childVariable = "TEST_IN_A_CHILD"
	deadlocks     = "deadlocks"
)

var outcomeLine = regexp.MustCompile(`(?m)^(?:outcome: (.*)|(panic: .*))$`)

// differInAChild is differ for a scenario that may panic or deadlock. Each factory gets a process
// of its own. An outcome is matched by its beginning, and that of a panic is "panic: " and the value.
func differInAChild(t *testing.T, row, theirs, ours string, scenario func(*subject) string) {
	expectRow(t, row)
	for implementation, want := range map[string]string{"client-go": theirs, "safeinformer": ours} {
		if os.Getenv(childVariable) == implementation {
			go exitOnALockCycle()
			on(t, implementation, func(s *subject) { exitWith(scenario(s)) })
		}
		if os.Getenv(childVariable) != "" {
			continue
		}
		self, err := os.Executable()
		must(t, err)
		child := exec.Command(self, "-test.timeout=1m", "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
		child.Env = append(os.Environ(), childVariable+"="+implementation, "GORACE=halt_on_error=1")
		output, err := child.CombinedOutput()
		if got := outcomeLine.FindStringSubmatch(string(output)); got == nil || !strings.HasPrefix(got[1]+got[2], want) {
			t.Errorf("%s: want %q, got %v:\n%s", implementation, want, err, output)
		}
	}
}

func exitWith(outcome string) {
	fmt.Println("outcome:", outcome)
	os.Exit(1)
}

var bubbleGoroutine = regexp.MustCompile(`(?m)^goroutine \d+ \[(.*), synctest bubble \d+\]:$`)

// exitOnALockCycle runs outside the bubble, whose clock stands still while a goroutine waits for
// a mutex. If at one instant all of them wait, and one for a mutex, nothing can release it.
func exitOnALockCycle() {
	stacks := make([]byte, 1<<20)
	for range time.Tick(10 * time.Millisecond) {
		locked, active := false, false
		for _, goroutine := range bubbleGoroutine.FindAllSubmatch(stacks[:runtime.Stack(stacks, true)], -1) {
			if state := string(goroutine[1]); strings.Contains(state, "Mutex.") {
				locked = true
			} else if !strings.Contains(state, "(durable)") {
				active = true
			}
		}
		if locked && !active {
			exitWith(deadlocks)
		}
	}
}

// fromAHandler makes a call in a handler once the factory has been told to stop.
func fromAHandler(call func(*subject, cache.ResourceEventHandlerRegistration)) func(*subject) string {
	return func(s *subject) string {
		returned := make(chan struct{})
		var registration cache.ResourceEventHandlerRegistration
		registration, err := s.pods().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			time.Sleep(time.Second)
			call(s, registration)
			close(returned)
		}})
		must(s.T, err)
		s.start()()
		select {
		case <-returned:
			return "returns"
		case <-time.After(time.Hour):
			return deadlocks
		}
	}
}

func TestWhereClientGoDeadlocks(t *testing.T) {
	t.Run("Shutdown", func(t *testing.T) {
		differInAChild(t, "`Shutdown`, or removing a handler during a stop, from a handler", deadlocks, "returns",
			fromAHandler(func(s *subject, _ cache.ResourceEventHandlerRegistration) { s.Shutdown() }))
	})
	t.Run("a removal", func(t *testing.T) {
		differInAChild(t, "`Shutdown`, or removing a handler during a stop, from a handler", deadlocks, "returns",
			fromAHandler(func(s *subject, own cache.ResourceEventHandlerRegistration) {
				must(s.T, s.pods().RemoveEventHandler(own))
			}))
	})
	t.Run("a constructor", func(t *testing.T) {
		differInAChild(t, "A constructor for `InformerFor` that requests another informer", deadlocks, "synced: map[*v1.Node:true *v1.Pod:true]", func(s *subject) string {
			s.InformerFor(&corev1.Pod{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
				s.Core().V1().Nodes().Informer()
				return coreinformers.NewPodInformer(client, "shop", resync, cache.Indexers{})
			})
			s.start()
			synced := s.WaitForCacheSync(nil)
			return fmt.Sprint("synced: ", map[string]bool{podType.String(): synced[podType], nodeType.String(): synced[nodeType]})
		})
	})
}

func TestWhereClientGoPanics(t *testing.T) {
	const (
		nilPointer = "panic: runtime error: invalid memory address or nil pointer dereference"
		noIndex    = `panic: unable to calculate an index entry for key "shop/till" on index "broken": no value`
	)
	t.Run("a nil clientset", func(t *testing.T) {
		differInAChild(t, "A nil clientset, ListerWatcher or handler", nilPointer, "named: true", func(s *subject) string {
			s.SharedInformerFactory = s.build(nil, settings{})
			s.pods()
			s.start()
			return s.failedWaitNames("the clientset is nil")
		})
	})
	t.Run("a nil ListerWatcher", func(t *testing.T) {
		differInAChild(t, "A nil clientset, ListerWatcher or handler", nilPointer, "named: true", func(s *subject) string {
			construct := map[string]func(cache.ListerWatcher, apiruntime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer{
				"client-go": cache.NewSharedIndexInformer, "safeinformer": informer.New,
			}[os.Getenv(childVariable)]
			s.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
				return construct(nil, &corev1.Pod{}, 0, cache.Indexers{})
			})
			s.start()
			return s.failedWaitNames("the ListerWatcher is nil")
		})
	})
	t.Run("a nil handler", func(t *testing.T) {
		differInAChild(t, "A nil clientset, ListerWatcher or handler", nilPointer, "handler was not added: it is nil", func(s *subject) string {
			_, err := s.pods().AddEventHandler(nil)
			s.start()
			return fmt.Sprint(err)
		})
	})

	broken := cache.Indexers{"broken": func(any) ([]string, error) { return nil, errors.New("no value") }}
	t.Run("an index in a list", func(t *testing.T) {
		differInAChild(t, "An index function that returns an error", noIndex, "named: true", func(s *subject) string {
			must(s.T, s.pods().AddIndexers(broken))
			s.start()
			return s.failedWaitNames("shop/till")
		})
	})
	t.Run("an index that is added", func(t *testing.T) {
		differInAChild(t, "An index function that returns an error", noIndex, "returned: true", func(s *subject) string {
			s.pods()
			s.start()
			return fmt.Sprint("returned: ", strings.Contains(fmt.Sprint(s.pods().AddIndexers(broken)), "no value"))
		})
	})
	t.Run("an index in a write", func(t *testing.T) {
		differInAChild(t, "An index function that returns an error", noIndex, "returned: true", func(s *subject) string {
			must(s.T, s.pods().AddIndexers(broken))
			return fmt.Sprint("returned: ", strings.Contains(fmt.Sprint(s.pods().GetStore().Add(pod("shop", "till"))), "no value"))
		})
	})
}
