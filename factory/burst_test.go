package factory_test

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// burst resumes the watch with updates of a that arrive together, followed by tail,
// and takes pace to transform each. It returns how long each waited for the handler.
func (f *fixture) burst(updates int, pace time.Duration, tail ...[]byte) (delays []time.Duration) {
	transformed := make(chan time.Time, updates)
	must(f.T, f.informer.SetTransform(func(obj any) (any, error) {
		if obj.(*gardenv1.Cactus).Spec.Water > 1 {
			time.Sleep(pace)
			transformed <- time.Now()
		}
		return obj, nil
	}))
	f.sync()
	f.stop()
	f.calls.Hook = func(string) { delays = append(delays, time.Since(<-transformed)) }

	var frames [][]byte
	for n := range int32(updates) {
		next := f.server.Cacti()[0].DeepCopy()
		next.ResourceVersion, next.Spec.Water = strconv.Itoa(int(10+n)), 2+n
		frames = append(frames, apitest.Event(watch.Modified, next))
	}
	f.answer(apitest.Watch, func(r apitest.Request) *http.Response { return hanging(r, append(frames, tail...)...) })
	f.factory.StartWithContext(f.Context())
	time.Sleep(time.Minute)
	if synctest.Wait(); len(delays) != updates {
		f.Fatalf("the handler got %d of %d updates", len(delays), updates)
	}
	return delays
}

func TestABurstIsDeliveredInBatches(t *testing.T) {
	bookmark := apitest.Event(watch.Bookmark, &gardenv1.Cactus{
		TypeMeta:   metav1.TypeMeta{APIVersion: gardenv1.SchemeGroupVersion.String(), Kind: "Cactus"},
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: "9999"},
	})
	for name, tc := range map[string]struct {
		updates, backlog int
		pace             time.Duration
		tail             []byte
		longest, last    time.Duration
	}{
		"its end is not put off":       {updates: 5, pace: time.Microsecond, longest: 3 * time.Microsecond},
		"nor that at a bookmark":       {updates: 5, pace: time.Microsecond, tail: bookmark, longest: 3 * time.Microsecond},
		"a full batch is not put off":  {updates: 300, pace: time.Nanosecond, longest: 127 * time.Nanosecond},
		"a slow one is cut by time":    {updates: 30, pace: 301 * time.Microsecond, longest: 990 * time.Microsecond},
		"its next event may not come":  {updates: 2, pace: time.Microsecond, tail: bookmark[:20], longest: 999 * time.Microsecond, last: 999 * time.Microsecond},
		"a small bound merges nothing": {updates: 30, backlog: 2, pace: time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				delays := f.burst(tc.updates, tc.pace, tc.tail)
				if delays[0] != 0 || slices.Max(delays) != tc.longest || delays[len(delays)-1] != tc.last {
					f.Errorf("want 0 first, %v last and %v at most; got %v", tc.last, tc.longest, delays)
				}
			}, factory.WithBacklog(tc.backlog))
		})
	}
}

// Users' tests call synctest.Wait, which lets no time pass, and then look at what
// their handler did.
func TestABurstEndsAtAnEventThatChangesNothing(t *testing.T) {
	for name, last := range map[string]watch.Event{
		"an error":              {Type: watch.Error, Object: &forbidden.ErrStatus},
		"another kind":          {Type: watch.Added, Object: &gardenv1.Greenhouse{}},
		"a transform's failure": {Type: watch.Added, Object: cactus("bad", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, unwrapped, func(f *fixture, client fakeCacti) {
				events := watch.NewRaceFreeFake()
				client.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(events, nil))
				step := make(chan struct{})
				must(f.T, f.informer.SetTransform(func(obj any) (any, error) {
					if c := obj.(*gardenv1.Cactus); c.Name == "bad" {
						return nil, errors.New("no")
					} else if c.Spec.Water > 1 {
						<-step
					}
					return obj, nil
				}))
				f.sync()
				events.Modify(cactus("a", 2))
				events.Modify(cactus("a", 3))
				events.Action(last.Type, last.Object)
				step <- struct{}{}
				f.expectCalls("update a=1>2")
				step <- struct{}{}
				f.expectCalls("update a=2>3")
			})
		})
	}
}
