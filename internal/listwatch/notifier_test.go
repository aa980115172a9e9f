package listwatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// emptySink is the sink of a collection that has no objects.
type emptySink struct{ Sink }

func (emptySink) Keys() []string { return nil }
func (emptySink) Replace(*List)  {}
func (emptySink) NotFound()      {}

// runLoop runs a loop on an empty collection, and returns a check of the last condition pushed.
func runLoop(t *testing.T, listErr error, open func(context.Context) watch.Interface) (l *Loop, expect func(retry.Condition)) {
	var mu sync.Mutex
	var pushed retry.Condition
	l = New(emptySink{}, Options{
		Tweak: func(options *metav1.ListOptions) { options.AllowWatchBookmarks = false }, // So lists are paged.
		OnStatus: func(_ context.Context, status Status) {
			mu.Lock()
			defer mu.Unlock()
			pushed = status.Condition
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		l.Run(t.Context(), source.FromListerWatcher(&cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: "5"}}, listErr
			},
			WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) { return open(ctx), ctx.Err() },
		}))
	})
	return l, func(want retry.Condition) {
		t.Helper()
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		if now := l.Status().Condition; pushed != want || now != want {
			t.Errorf("%+v was pushed and the status has %+v, want %+v", pushed, now, want)
		}
	}
}

func TestAWatchThatComesToCountAsOpenIsPushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watches, reopened := []watch.Interface{watch.NewEmptyWatch(), watch.NewFake()}, make(chan struct{})
		_, expect := runLoop(t, nil, func(context.Context) watch.Interface {
			next := watches[0]
			if watches = slices.Delete(watches, 0, 1); len(watches) == 0 {
				close(reopened)
			}
			return next
		})
		<-reopened
		expect(retry.Condition{State: retry.Failing, Answered: true})
		time.Sleep(time.Second)
		expect(retry.Condition{State: retry.Watching, Answered: true})
	})
}

func TestAWatchWhoseHeadersAreHeldIsPushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, expect := runLoop(t, nil, func(ctx context.Context) watch.Interface {
			<-ctx.Done()
			return watch.NewFake()
		})
		expect(retry.Condition{State: retry.Listed, Answered: true})
		time.Sleep(heldAfter)
		expect(retry.Condition{State: retry.Watching, Answered: true})
	})
}

func TestARefusalThatTheTuningComesToExcuseIsPushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, expect := runLoop(t, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")), nil)
		expect(retry.Condition{State: retry.Forbidden})
		l.Tune(Tuning{OptionalNamespace: true})
		expect(retry.Condition{State: retry.Forbidden, Excused: true, Answered: true})
		l.Tune(Tuning{})
		expect(retry.Condition{State: retry.Forbidden})
	})
}
