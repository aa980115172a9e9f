package factory_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/source"
)

const (
	cannotBeReached = "The API server cannot be reached"
	failingRequests = "The API server is failing requests"
	servingAgain    = "The API server is serving informers again"
)

// stockLogging is utilruntime's handler that logs. TestMain takes it out.
var stockLogging = utilruntime.ErrorHandlers[0]

// outageTest is a fixture whose log has the lines of utilruntime's stock handler too.
type outageTest struct {
	*fixture
	ctx   context.Context
	lines chan string
}

func withLog(t *testing.T, test func(outageTest), options ...factory.Option) {
	t.Helper()
	utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{stockLogging}
	defer func() { utilruntime.ErrorHandlers = nil }()
	bubble(t, func(f *fixture) {
		lines := make(chan string, 10000)
		logger := funcr.New(func(_, line string) {
			if !strings.Contains(line, "client-side throttling") { // That is the rate limiter's.
				lines <- line
			}
		}, funcr.Options{})
		test(outageTest{f, klog.NewContext(f.Context(), logger), lines})
	}, options...)
}

// run starts the factory, and lets its watches become sound.
func (o outageTest) run() {
	o.factory.StartWithContext(o.ctx)
	time.Sleep(time.Minute)
}

// strike has fail answer all requests from now on. Where it returns nothing, the server does.
func (o outageTest) strike(fail func(apitest.Request) (*http.Response, error)) {
	o.server.Intercept(fail)
	o.server.Disconnect()
}

// expectAfter checks all that is logged within some time.
func (o outageTest) expectAfter(d time.Duration, parts ...string) {
	o.Helper()
	time.Sleep(d)
	expectLog(o.T, o.lines, parts...)
}

func refusing(apitest.Request) (*http.Response, error) { return nil, refused }

func failing(err *apierrors.StatusError) func(apitest.Request) (*http.Response, error) {
	return func(apitest.Request) (*http.Response, error) { return apitest.Failure(err), nil }
}

func manyNamespaces() factory.Option {
	names := []string{"desert", "east"}
	for n := range 4 {
		names = append(names, fmt.Sprint("tenant-", n))
	}
	return factory.WithNamespaces(names...)
}

func TestAnOutageLogsTwoLines(t *testing.T) {
	for name, tc := range map[string]struct {
		fail func(apitest.Request) (*http.Response, error)
		want string
	}{
		"refused": {refusing, cannotBeReached},
		"a proxy's 502": {func(apitest.Request) (*http.Response, error) {
			return apitest.Reply(http.StatusBadGateway, "text/html", nil), nil
		}, cannotBeReached},
		"429": {failing(apierrors.NewTooManyRequests("busy", 0)), failingRequests},
		"503": {failing(apierrors.NewServiceUnavailable("no etcd")), failingRequests},
		"500": {failing(apierrors.NewInternalError(errors.New("no etcd"))), failingRequests},
	} {
		for _, when := range []string{"before the first list", "during a watch"} {
			t.Run(name+" "+when, func(t *testing.T) {
				withLog(t, func(o outageTest) {
					o.factory.Weather().V1().Forecasts().Informer()
					other := newFixture(o.T, o.server.Clientset())
					start := func() {
						other.factory.StartWithContext(o.ctx)
						o.run()
					}
					if when == "during a watch" {
						start()
					}
					o.strike(tc.fail)
					start()
					o.expectAfter(2*time.Minute, tc.want)
					o.server.Intercept(nil)
					o.expectAfter(5*time.Minute, servingAgain)

					o.strike(tc.fail)
					o.expectAfter(time.Minute, tc.want)
				}, manyNamespaces())
			})
		}
	}
}

func TestARestartOfTheServerIsOneOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		o.run()
		o.strike(refusing)
		time.Sleep(20 * time.Second)
		o.server.Put("a", 2)
		o.server.Compact()
		for _, starting := range []*apierrors.StatusError{apierrors.NewServiceUnavailable("starting"), forbidden, apierrors.NewTooManyRequests("initializing", 1)} {
			o.server.Intercept(failing(starting))
			time.Sleep(3 * time.Second)
		}
		o.server.Intercept(nil)
		o.expectAfter(5*time.Minute, "connection refused", servingAgain)
		o.expectLister("a=2", "b=1")
	}, manyNamespaces())
}

// A server that is starting holds the requests that it has accepted, and may answer a later one first.
func TestAWatchThatIsOnlyPresumedOpenEndsNoOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		o.run()
		o.strike(refusing)
		o.expectAfter(5*time.Second, cannotBeReached)
		var held atomic.Bool
		o.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			if r.Verb() != apitest.Watch || held.Swap(true) {
				return nil, nil
			}
			time.Sleep(5 * time.Second)
			return apitest.Failure(apierrors.NewTooManyRequests("initializing", 1)), nil
		})
		o.expectAfter(time.Minute, servingAgain)
	})
}

// cancelledBody is the body of a reply that does not come before its request is cancelled.
type cancelledBody struct{ request context.Context }

func (b cancelledBody) Read([]byte) (int, error) {
	<-b.request.Done()
	return 0, b.request.Err()
}

func TestACheckThatIsGivenUpAddsNoLineToAnOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		o.run()
		o.strike(func(r apitest.Request) (*http.Response, error) {
			reply := apitest.Failure(apierrors.NewServiceUnavailable("starting"))
			if r.Verb() == apitest.Watch {
				time.Sleep(5 * time.Second)
			} else {
				reply.Body = io.NopCloser(cancelledBody{r.Context()})
			}
			return reply, nil
		})
		o.expectAfter(time.Minute, failingRequests)
	})
}

func TestAWatchThatBreaksAndResumesIsNoOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		o.run()
		o.server.EndWatches([]byte(`{"type":"ADDED","obj`))
		o.expectAfter(time.Minute)
		if got := o.status().Failures["unreachable"]; got != 1 {
			o.Errorf("%d broken connections were counted", got)
		}
	})
}

func TestAnOutageHidesNoOtherTrouble(t *testing.T) {
	inEast := func(err *apierrors.StatusError) func(apitest.Request) (*http.Response, error) {
		return func(r apitest.Request) (*http.Response, error) {
			if r.Namespace() == "east" {
				return apitest.Failure(err), nil
			}
			return nil, nil
		}
	}
	unavailable := apierrors.NewServiceUnavailable("its aggregated server is down")
	// expectAmong checks that the parts come in order among the lines of the next five minutes.
	expectAmong := func(o outageTest, parts ...string) {
		o.Helper()
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		for len(o.lines) > 0 {
			if line := <-o.lines; len(parts) > 0 && strings.Contains(line, parts[0]) {
				parts = parts[1:]
			}
		}
		if len(parts) > 0 {
			o.Errorf("%q was not logged", parts)
		}
	}
	for name, test := range map[string]func(outageTest){
		"a stream that stays down": func(o outageTest) {
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
			o.server.Intercept(inEast(unavailable))
			o.expectAfter(10*time.Minute, servingAgain, "its aggregated server is down")
		},
		"a role that was revoked meanwhile": func(o outageTest) {
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
			o.server.Intercept(inEast(forbidden))
			expectAmong(o, servingAgain, "grant the verbs")
		},
		"a certificate that was changed meanwhile": func(o outageTest) {
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
			o.strike(func(apitest.Request) (*http.Response, error) {
				return nil, &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}
			})
			expectAmong(o, "unknown authority")
		},
		"a 500 with another cause": func(o outageTest) {
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
			o.strike(failing(apierrors.NewInternalError(errors.New("conversion webhook failed"))))
			o.expectAfter(10*time.Minute, "conversion webhook failed")
		},
		"the whole server, soon after one stream": func(o outageTest) {
			o.strike(inEast(unavailable))
			o.expectAfter(time.Minute, failingRequests)
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
		},
		"the same error from the whole server, later": func(o outageTest) {
			o.strike(inEast(unavailable))
			o.expectAfter(time.Minute, failingRequests)
			o.server.Disconnect() // The other stream's next watch is accepted.
			o.expectAfter(time.Minute)
			o.strike(failing(unavailable))
			o.expectAfter(time.Minute, failingRequests)
		},
		"another server": func(o outageTest) {
			o.strike(refusing)
			second := apitest.New()
			second.Host = "https://second.invalid"
			second.Intercept(refusing)
			o.expectAfter(time.Second, o.server.Host)
			newFixture(o.T, second.Clientset()).factory.StartWithContext(o.ctx)
			o.expectAfter(time.Minute, second.Host)
		},
		"an outage that outlasts a stop": func(o outageTest) {
			o.strike(refusing)
			o.expectAfter(time.Minute, cannotBeReached)
			o.stop()
			o.expectAfter(time.Minute)
			o.run()
			o.server.Intercept(nil)
			o.expectAfter(time.Minute, cannotBeReached, servingAgain)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLog(t, func(o outageTest) {
				o.run()
				test(o)
			}, factory.WithNamespaces("desert", "east"))
		})
	}
}

// nowhere is a sink that keeps nothing.
type nowhere struct{ listwatch.Sink }

func (nowhere) Get(string) (object.Record, bool) { return object.Record{}, false }
func (nowhere) Replace(*listwatch.List)          {}

func TestLoopsWithNoFactoryShareTheLinesOfAnOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		o.strike(refusing)
		for range 3 {
			loop := listwatch.New(nowhere{}, listwatch.Options{Example: &gardenv1.Cactus{}})
			alone := informer.New(apitest.ListWatch(o.server.Clientset()), &gardenv1.Cactus{}, 0, nil)
			var running sync.WaitGroup
			running.Go(func() { loop.Run(o.ctx, source.FromListerWatcher(apitest.ListWatch(o.server.Clientset()))) })
			running.Go(func() { alone.RunWithContext(o.ctx) })
			o.Cleanup(running.Wait)
		}
		o.run()
		o.server.Intercept(nil)
		o.expectAfter(time.Minute, cannotBeReached, servingAgain)
	})
}

func TestErrorHandlersHearOfEveryFailureInAnOutage(t *testing.T) {
	withLog(t, func(o outageTest) {
		var own, global atomic.Int32
		utilruntime.ErrorHandlers = append(utilruntime.ErrorHandlers, func(ctx context.Context, err error, _ string, _ ...any) {
			if global.Add(1) == 2 {
				klog.FromContext(ctx).Error(err, "A global handler's own line")
			}
		})
		other := newFixture(o.T, o.server.Clientset())
		must(o.T, other.informer.SetWatchErrorHandler(func(*cache.Reflector, error) { own.Add(1) }))
		o.strike(failing(apierrors.NewServiceUnavailable("no etcd")))
		other.factory.StartWithContext(o.ctx)
		o.run()
		o.expectAfter(9*time.Minute, failingRequests, "A global handler's own line")
		// client-go's longest back-off is a minute.
		if own.Load() < 10 || global.Load() < 10 {
			o.Errorf("in ten minutes the informer's handler got %d calls, and the global one %d", own.Load(), global.Load())
		}
	})
}
