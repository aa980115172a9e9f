package informer_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

var implementations = map[string]constructor{"client-go": cache.NewSharedIndexInformer, "safeinformer": informer.New}

// both runs a test on client-go's informer and on ours.
func both(t *testing.T, test func(*subject)) {
	t.Helper()
	for name, construct := range implementations {
		t.Run(name, func(t *testing.T) { on(t, construct, test) })
	}
}

// difference is a row of docs/differences.md, and what a scenario gives on each informer.
type difference struct{ row, theirs, ours string }

func (d difference) check(t *testing.T, scenario func(*subject) string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/differences.md")
	must(t, err)
	if !strings.Contains(string(page), "\n| "+d.row+" |") {
		t.Errorf("docs/differences.md has no row %q", d.row)
	}
	for name, want := range map[string]string{"client-go": d.theirs, "safeinformer": d.ours} {
		t.Run(name, func(t *testing.T) {
			on(t, implementations[name], func(s *subject) {
				if got := scenario(s); got != want {
					s.Errorf("got  %s\nwant %s", got, want)
				}
			})
		})
	}
}

// source is a ListerWatcher that a test drives by hand. Its fields are set
// while the bubble is idle.
type source struct {
	// streams says that it claims watch-list semantics, as a real client does.
	streams bool
	// items and version answer lists, unless page is set.
	items   []gardenv1.Cactus
	version string
	page    func(metav1.ListOptions) (runtime.Object, error)
	// refuse may fail any call.
	refuse func(call) error

	mu      sync.Mutex
	calls   []call
	watches []*feed
}

type call struct {
	metav1.ListOptions
	ctx  context.Context
	verb string
	at   time.Time
}

// String gives the verb, the version and any paging, as in "list@0/500".
func (c call) String() string {
	text := c.verb + "@" + c.ResourceVersion
	if c.Limit > 0 {
		text += fmt.Sprint("/", c.Limit)
	}
	if c.Continue != "" {
		text += "+" + c.Continue
	}
	return text
}

// feed is one watch.
type feed struct {
	events  chan watch.Event
	stopped atomic.Bool
}

func (f *feed) ResultChan() <-chan watch.Event { return f.events }
func (f *feed) Stop()                          { f.stopped.Store(true) }

// listing puts the informer on a source that lists a=1 at version 5, and cannot stream lists.
func (s *subject) listing() *source {
	src := &source{items: []gardenv1.Cactus{*at("5", "a", 1)}, version: "5"}
	s.SharedIndexInformer, s.source = s.construct(src, &gardenv1.Cactus{}, 0, cache.Indexers{}), src
	return src
}

// streaming is listing with a source that can.
func (s *subject) streaming() *source {
	src := s.listing()
	src.streams = true
	return src
}

// watching returns a source like a real client's, whose informer has a=1 at version 5.
func (s *subject) watching() (*source, *apitest.Recorder) {
	src := s.streaming()
	calls, _ := s.record()
	s.run()
	src.send(watch.Added, at("5", "a", 1))
	src.endList("5")
	calls.Expect(s.T, "list a=1")
	src.take()
	return src, calls
}

func (src *source) IsWatchListSemanticsUnSupported() bool { return !src.streams }

func (*source) List(metav1.ListOptions) (runtime.Object, error)   { panic("List has no context") }
func (*source) Watch(metav1.ListOptions) (watch.Interface, error) { panic("Watch has no context") }

func (src *source) note(ctx context.Context, verb string, options metav1.ListOptions) error {
	c := call{options, ctx, verb, time.Now()}
	src.mu.Lock()
	src.calls = append(src.calls, c)
	refuse := src.refuse
	src.mu.Unlock()
	if refuse == nil {
		return nil
	}
	return refuse(c)
}

func (src *source) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if err := src.note(ctx, apitest.List, options); err != nil {
		return nil, err
	}
	if src.page != nil {
		return src.page(options)
	}
	return (&gardenv1.CactusList{ListMeta: metav1.ListMeta{ResourceVersion: src.version}, Items: src.items}).DeepCopy(), nil
}

func (src *source) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	verb := apitest.Watch
	if options.SendInitialEvents != nil {
		verb = apitest.StreamedList
	}
	if err := src.note(ctx, verb, options); err != nil {
		return nil, err
	}
	src.mu.Lock()
	defer src.mu.Unlock()
	f := &feed{events: make(chan watch.Event, 1)}
	src.watches = append(src.watches, f)
	return f, nil
}

// failing makes the next calls fail, one error each.
func (src *source) failing(errs ...error) {
	src.refuse = func(call) (err error) {
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

func (src *source) latest() *feed {
	synctest.Wait()
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.watches[len(src.watches)-1]
}

// send puts an event on the latest watch, and lets the informer act on it.
func (src *source) send(kind watch.EventType, obj runtime.Object) {
	src.latest().events <- watch.Event{Type: kind, Object: obj}
	synctest.Wait()
}

// endList sends the bookmark that closes a streamed list.
func (src *source) endList(version string) {
	bookmark := at(version, "", 0)
	bookmark.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	src.send(watch.Bookmark, bookmark)
}

// hangUp ends the latest watch with no error.
func (src *source) hangUp() {
	close(src.latest().events)
	synctest.Wait()
}

// expire ends the latest watch with a 410, and waits out the first back-off.
func (src *source) expire() {
	src.send(watch.Error, &expired.ErrStatus)
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

// take returns the calls since the last time.
func (src *source) take() []call {
	synctest.Wait()
	src.mu.Lock()
	defer src.mu.Unlock()
	calls := src.calls
	src.calls = nil
	return calls
}

func (src *source) expect(t *testing.T, want string) {
	t.Helper()
	if got := fmt.Sprint(src.take()); got != "["+want+"]" {
		t.Errorf("the source was asked for %s, want [%s]", got, want)
	}
}

// at returns a cactus at a version.
func at(version, name string, water int32) *gardenv1.Cactus {
	c := cactus(name, water)
	c.ResourceVersion, c.UID = version, types.UID(name)
	return c
}

// told returns a recorder's calls since the last time.
func told(calls *apitest.Recorder) string {
	synctest.Wait()
	return strings.Join(calls.Take(), ", ")
}

func (s *subject) keys() []string { return slices.Sorted(slices.Values(s.GetStore().ListKeys())) }

// reported collects what the error handler gets.
func (s *subject) reported() func() []error {
	errs := make(chan error, 1000)
	must(s.T, s.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { errs <- err }))
	return func() (all []error) {
		for synctest.Wait(); len(errs) > 0; {
			all = append(all, <-errs)
		}
		return all
	}
}

// blocked adds a handler whose calls return only once release has been called.
func (s *subject) blocked() (calls *apitest.Recorder, registration cache.ResourceEventHandlerRegistration, release func()) {
	released := make(chan struct{})
	calls = &apitest.Recorder{Hook: func(string) { <-released }}
	registration, err := s.AddEventHandler(calls)
	must(s.T, err)
	return calls, registration, func() { close(released); synctest.Wait() }
}
