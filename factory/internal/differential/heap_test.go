package differential

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

const (
	heapObjects, objectBytes = 400, 20_000
	// heapSlack is for buffers and tables. It is a quarter of what the objects weigh whole.
	heapSlack = heapObjects * objectBytes / 4
)

// These tests read the heap of the process, so they do not run in parallel.
func TestTheHeapIsNoLargerThanClientGos(t *testing.T) {
	for name, s := range map[string]firstSync{
		"streamed":                        {streamed: true},
		"paged":                           {},
		"streamed, stripped":              {streamed: true, strip: true},
		"streamed, stripped, a pause":     {streamed: true, strip: true, pause: 300 * time.Millisecond},
		"streamed, stripped, a long stop": {streamed: true, strip: true, pause: time.Minute},
		"streamed, stripped slowly":       {streamed: true, strip: true, each: 100 * time.Millisecond},
		"paged, stripped":                 {strip: true},
		"paged, stripped, a long stop":    {strip: true, pause: 30 * time.Second},
		"paged, stripped slowly":          {strip: true, each: 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := s.measure(t, clientGo), s.measure(t, safeinformer)
			t.Logf("client-go: %+v, safeinformer: %+v", theirs, ours)
			if s.strip {
				theirs.peakKB = min(theirs.peakKB, theirs.restingKB) // It holds a paged list whole, and we must not.
			}
			if ours.peakKB > theirs.peakKB+heapSlack/1000 || ours.restingKB > theirs.restingKB+heapSlack/1000 {
				t.Errorf("got %+v, want at most %+v and %d kB", ours, theirs, heapSlack/1000)
			}
		})
	}
}

// firstSync is a list of large objects.
type firstSync struct {
	streamed bool
	// strip adds a transform that takes out their bulk. Each call takes each, and the
	// process pauses during the tenth.
	strip       bool
	each, pause time.Duration
}

// heap is the live heap, over what it was before the informer ran.
type heap struct{ peakKB, restingKB int }

func liveKB() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc / 1000)
}

func (s firstSync) measure(t *testing.T, build library) (h heap) {
	synctest.Test(t, func(t *testing.T) {
		runtime.GC() // Pools take two collections to empty.
		before := liveKB()
		var mu sync.Mutex
		sample := func() {
			mu.Lock()
			defer mu.Unlock()
			h.peakKB = max(h.peakKB, liveKB()-before)
		}
		client := versioned.NewForConfigOrDie(&rest.Config{Host: "http://localhost", Transport: bulkServer{s.streamed, sample}})
		informers, run := build(client, []string{apitest.Namespace})
		if calls := 0; s.strip {
			apitest.Must(t, informers[0].SetTransform(func(obj any) (any, error) {
				if calls++; calls == 10 {
					time.Sleep(s.pause)
				} else if calls%200 == 11 {
					sample()
				}
				time.Sleep(s.each)
				obj.(*gardenv1.Cactus).Annotations = nil
				return obj, nil
			}))
		}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { run(ctx) })
		<-informers[0].HasSyncedChecker().Done()
		sleep(time.Second)
		sample()
		h.restingKB = liveKB() - before
		if got := len(informers[0].GetStore().ListKeys()); got != heapObjects {
			t.Errorf("the store has %d objects", got)
		}
		stop()
		running.Wait()
	})
	return h
}

// bulkServer makes up each object as it is read, so that it holds none itself.
type bulkServer struct {
	streams bool
	// nearEnd is called before the last object is sent.
	nearEnd func()
}

func (s bulkServer) RoundTrip(httpRequest *http.Request) (*http.Response, error) {
	const kind = `"apiVersion":"garden.example.com/v1","kind":"Cactus`
	verb := apitest.Request{Request: httpRequest}.Verb()
	if verb == apitest.StreamedList && !s.streams {
		return apitest.Failure(internal), nil
	}
	response := apitest.Reply(http.StatusOK, "application/json", nil)
	body, w := io.Pipe()
	response.Body = body
	context.AfterFunc(httpRequest.Context(), func() { w.CloseWithError(context.Canceled) })
	send := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) } // The client may have left.
	objects := func(format, separator string) {
		for n := range heapObjects {
			if n == heapObjects-1 {
				s.nearEnd()
				separator = ""
			}
			send(format+separator, fmt.Sprintf(`{%s","metadata":{"namespace":%q,"name":"c%d","resourceVersion":"1","annotations":{"bulk":"%d%s"}}}`,
				kind, apitest.Namespace, n, n, strings.Repeat("x", objectBytes)))
		}
	}
	go func() {
		switch verb {
		case apitest.StreamedList:
			objects(`{"type":"ADDED","object":%s}`, "\n")
			send(`{"type":"BOOKMARK","object":{%s","metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`+"\n", kind)
		case apitest.List:
			send(`{%sList","metadata":{"resourceVersion":"1"},"items":[`, kind)
			objects("%s", ",")
			send("]}")
			w.CloseWithError(io.EOF)
		}
	}()
	return response, nil
}
