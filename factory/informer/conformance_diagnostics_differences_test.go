package informer_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// stockLogging is utilruntime's handler that logs. TestMain takes it out.
var stockLogging = utilruntime.ErrorHandlers[0]

// lineLogger returns a logger, and a function for its lines so far.
func lineLogger(verbosity int) (klog.Logger, func() []string) {
	var mu sync.Mutex
	var lines []string
	logger := funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, line)
	}, funcr.Options{Verbosity: verbosity})
	return logger, func() []string {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(lines)
	}
}

// runLogging is run with a logger in the context.
func (s *subject) runLogging(verbosity int) (lines func() []string) {
	logger, lines := lineLogger(verbosity)
	var running sync.WaitGroup
	running.Go(func() { s.RunWithContext(klog.NewContext(s.Context(), logger)) })
	s.Cleanup(running.Wait)
	synctest.Wait()
	return lines
}

func containing(lines []string, part string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, part) })
}

func TestDifferencesInLogs(t *testing.T) {
	inAnOutage := func(_ *subject, lines func() []string) string {
		time.Sleep(time.Minute)
		level := "0" // An error has none, and is always logged.
		if _, after, found := strings.Cut(containing(lines(), "connection refused")[0], `"level"=`); found {
			level = after[:1]
		}
		verbose := regexp.MustCompile(`"level"=[1-9]`).MatchString
		return fmt.Sprint("first at ", level, ", lines at 0: ", len(slices.DeleteFunc(containing(lines(), "connection refused"), verbose)))
	}
	refuse := func(apitest.Request) (*http.Response, error) { return nil, errRefused.Err }
	t.Run("a refused list", func(t *testing.T) {
		difference{"A refused connection", "first at 2, lines at 0: 0", "first at 0, lines at 0: 1"}.check(t, func(s *subject) string {
			s.typed()
			s.server.Intercept(refuse)
			return inAnOutage(s, s.runLogging(4))
		})
	})
	t.Run("a refused watch", func(t *testing.T) {
		difference{"A refused connection", "first at 4, lines at 0: 0", "first at 0, lines at 0: 1"}.check(t, func(s *subject) string {
			s.typed()
			lines := s.runLogging(4)
			time.Sleep(time.Minute)
			s.server.Intercept(refuse)
			s.server.Disconnect()
			return inAnOutage(s, lines)
		})
	})

	t.Run("an outage", func(t *testing.T) {
		defer func(was []utilruntime.ErrorHandler) { utilruntime.ErrorHandlers = was }(utilruntime.ErrorHandlers)
		difference{"Errors in an outage, such as a 503", "logged again: true, handled again: true", "logged again: false, handled again: true"}.check(t, func(s *subject) string {
			var handled atomic.Int32
			utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{stockLogging, func(context.Context, error, string, ...any) { handled.Add(1) }}
			s.typed()
			s.server.Intercept(func(apitest.Request) (*http.Response, error) {
				return apitest.Failure(apierrors.NewServiceUnavailable("no etcd")), nil
			})
			lines := s.runLogging(0)
			time.Sleep(time.Minute)
			return fmt.Sprint("logged again: ", len(containing(lines(), "no etcd")) > 1, ", handled again: ", handled.Load() > 1)
		})
	})

	for cure, failure := range map[string]*apierrors.StatusError{
		"does not accept the client's credentials": apierrors.NewUnauthorized("who is that"),
		`grant the verbs "list" and "watch"`:       forbidden,
		"its CRD may be missing":                   apierrors.NewNotFound(gardenv1.Resource("cacti"), ""),
	} {
		t.Run(fmt.Sprint(failure.ErrStatus.Code), func(t *testing.T) {
			defer func(was []utilruntime.ErrorHandler) { utilruntime.ErrorHandlers = was }(utilruntime.ErrorHandlers)
			difference{"The default error handler's line for a 401, 403 or 404", "message: true, cure: false", "message: true, cure: true"}.check(t, func(s *subject) string {
				var line string
				utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{func(_ context.Context, err error, _ string, _ ...any) { line = err.Error() }}
				s.typed()
				s.server.Intercept(func(apitest.Request) (*http.Response, error) { return apitest.Failure(failure), nil })
				s.run()
				return fmt.Sprint("message: ", strings.Contains(line, failure.Error()), ", cure: ", strings.Contains(line, cure))
			})
		})
	}

	t.Run("traces", func(t *testing.T) {
		defer klog.CaptureState().Restore()
		var flags flag.FlagSet
		klog.InitFlags(&flags)
		must(t, flags.Set("v", "2"))
		difference{"Slow lists and handlers", "any: true, list: true, handler: true", "any: false, list: false, handler: false"}.check(t, func(s *subject) string {
			logger, lines := lineLogger(2)
			klog.SetLogger(logger)
			// Only the first list is slow. A later one might still be asleep when the test ends.
			beSlow := sync.OnceFunc(func() { time.Sleep(11 * time.Second) })
			s.listing().page = func(metav1.ListOptions) (runtime.Object, error) {
				beSlow()
				list := &gardenv1.CactusList{}
				for n := range 1100 { // client-go traces a handler that is over 1,024 behind.
					list.Items = append(list.Items, *cactus(fmt.Sprint(n), 1))
				}
				return list, nil
			}
			s.onAdd(func(*gardenv1.Cactus) { time.Sleep(time.Second) })
			s.run()
			time.Sleep(time.Hour)
			traced := func(name string) bool { return len(containing(containing(lines(), "Trace["), name)) > 0 }
			return fmt.Sprint("any: ", traced(""), ", list: ", traced("Reflector ListAndWatch"), ", handler: ", traced("processorListener handler"))
		})
	})
}

// queueMetrics keeps the longest that the queue has been.
type queueMetrics struct {
	metrics
	longest metric
}

func (m *queueMetrics) NewQueuedItemMetric(cache.InformerNameAndResource) cache.GaugeMetric { return m }

func (m *queueMetrics) Set(length float64) {
	m.longest.mu.Lock()
	defer m.longest.mu.Unlock()
	m.longest.value = max(m.longest.value, length)
}

func TestDifferencesInMetrics(t *testing.T) {
	difference{"Informer metrics", "longest queue: 3, version: 6", "longest queue: 1, version: 6"}.check(t, func(s *subject) string {
		name, err := cache.NewInformerName(s.Name())
		must(s.T, err)
		defer name.Release()
		m, id, lw := &queueMetrics{}, name.WithResource(cacti), apitest.ListWatch(s.server.Clientset())
		release := make(chan struct{})
		slow := cache.Indexers{"slow": func(obj any) ([]string, error) {
			if obj.(*gardenv1.Cactus).Name == "b" {
				<-release
			}
			return nil, nil
		}}
		if s.isOurs() {
			s.SharedIndexInformer = informer.NewWithOptions(lw, &gardenv1.Cactus{}, informer.Options{Indexers: slow, Identifier: id, InformerMetricsProvider: m})
		} else {
			s.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(lw, &gardenv1.Cactus{},
				cache.SharedIndexInformerOptions{Indexers: slow, Identifier: id, InformerMetricsProvider: m})
		}
		s.run()
		for _, name := range []string{"b", "c", "d", "e"} {
			s.server.Put(name, 1)
			synctest.Wait()
		}
		close(release)
		synctest.Wait()
		return fmt.Sprint("longest queue: ", m.longest.value, ", version: ", m.version.value)
	})
}
