package differential

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// calm follows each fault. It is long enough for client-go to recover and to reset its
// back-off, and short enough that no watch reaches its random timeout unless a scenario waits.
const calm = 130 * time.Second

// updatedName is that of the cactus which each namespace always has.
const updatedName = "saguaro"

// scenario is a server, a client, and what happens to them.
type scenario struct {
	habits apitest.Habits
	// configure changes a configuration that has the default rate limit.
	configure func(*rest.Config)
	// extra is how many more cacti the first namespace has. Each has two anyway.
	extra     int
	transform cache.TransformFunc
	// restored makes the server lose some writes just before each episode but the start.
	restored bool
	// start is the first episode. Its fault is in place before the informers run.
	start    episode
	episodes []episode
}

// episode is a fault, and the calm after it.
type episode struct {
	// phases are played in order, with a change to every namespace at the start and another at the end.
	phases []phase
	// breakWatches is what happens to the open watches when the first phase begins.
	breakWatches func(*world)
	expectations
}

type phase struct {
	fault
	lasts time.Duration
}

// result is what one library did in a scenario.
type result struct {
	episodes []figures // beginning with the start
	requests []apitest.Request
}

// world is a scenario that is being played to one library.
type world struct {
	scenario
	namespaces []string
	server     *apitest.Server
	network    *network
	meter      *meter
	informers  []cache.SharedIndexInformer
	water      atomic.Int32 // of the latest write
	changes    int
}

// play runs the scenario in virtual time.
func (s scenario) play(t *testing.T, build library, streams int) (r result) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(s, streams)
		var run func(context.Context)
		w.informers, run = build(w.client(), w.namespaces)
		for _, informer := range w.informers {
			_, err := informer.AddEventHandler(w.meter)
			apitest.Must(t, err)
			apitest.Must(t, informer.SetWatchErrorHandlerWithContext(w.meter.onWatchError))
			if s.transform != nil {
				apitest.Must(t, informer.SetTransform(s.transform))
			}
		}

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		start := s.start
		start.breakWatches = func(*world) { running.Go(func() { run(ctx) }) }
		for n, e := range append([]episode{start}, s.episodes...) {
			if s.restored && n > 0 {
				w.loseWrites()
			}
			r.episodes = append(r.episodes, w.live(e))
		}
		r.requests = w.network.sent()
		stop()
		running.Wait()
		sleep(latency) // client-go does not wait for a list that it has given up.
	})
	return r
}

func newWorld(s scenario, streams int) *world {
	w := &world{scenario: s, server: apitest.New(), meter: newMeter()}
	w.network = &network{world: w}
	w.server.SetHabits(s.habits)
	for i := range streams {
		w.namespaces = append(w.namespaces, fmt.Sprintf("tenant-%03d", i))
	}
	for i := range s.extra {
		w.put(fmt.Sprintf("%s/extra-%04d", w.namespaces[0], i))
	}
	return w
}

func (w *world) client() versioned.Interface {
	config := &rest.Config{
		Host:        w.server.Host,
		Transport:   w.network,
		RateLimiter: flowcontrol.NewTokenBucketRateLimiter(rest.DefaultQPS, rest.DefaultBurst),
	}
	if w.configure != nil {
		w.configure(config)
	}
	if config.RateLimiter != nil {
		config.RateLimiter = countingLimiter{config.RateLimiter, w.meter}
	}
	return versioned.NewForConfigOrDie(config)
}

// live plays one episode.
func (w *world) live(e episode) figures {
	// The open watches miss the first change.
	w.server.Allow(0)
	w.change()
	if len(e.phases) > 0 {
		w.network.set(e.phases[0].fault)
	}
	if e.breakWatches != nil {
		e.breakWatches(w)
	}
	w.server.Allow(-1)
	for _, p := range e.phases {
		w.network.set(p.fault)
		sleep(p.lasts)
	}
	w.network.set(fault{})
	w.meter.endFault()
	if len(e.phases) > 0 {
		w.change()
	}
	sleep(cmp.Or(e.calm, calm))

	taken := w.meter.take()
	taken.wrong = taken.wrong || !slices.Equal(apitest.Summarize(w.cached()), apitest.Summarize(w.held()))
	return taken
}

// change updates one cactus in each namespace, and replaces the other.
func (w *world) change() {
	w.changes++
	for _, namespace := range w.namespaces {
		w.put(namespace + "/" + updatedName)
		w.put(fmt.Sprint(namespace, "/seedling-", w.changes))
		old := fmt.Sprint(namespace, "/seedling-", w.changes-1)
		w.meter.note(w.meter.written, old, 0)
		w.server.Delete(old)
	}
}

func (w *world) put(name string) {
	water := w.water.Add(1)
	w.meter.note(w.meter.written, name, water)
	w.server.Put(name, water)
}

func (w *world) cached() (cacti []*gardenv1.Cactus) {
	for _, informer := range w.informers {
		for _, obj := range informer.GetStore().List() {
			cacti = append(cacti, obj.(*gardenv1.Cactus))
		}
	}
	return cacti
}

// held returns the server's cacti, with the versions that it sends.
func (w *world) held() []*gardenv1.Cactus {
	cacti := w.server.Cacti()
	if w.habits.OpaqueVersions {
		for i := range cacti {
			cacti[i] = cacti[i].DeepCopy()
			cacti[i].ResourceVersion = apitest.OpaquePrefix + cacti[i].ResourceVersion
		}
	}
	return cacti
}

// sleep also lets all else that is due by its end happen first.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
