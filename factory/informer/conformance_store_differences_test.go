package informer_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestDifferencesInWhatReachesTheStoreAndHandlers(t *testing.T) {
	t.Run("a burst", func(t *testing.T) {
		difference{"Events that arrive together", "[0s 0s 100µs]", "[0s 0s 1ms]"}.check(t, func(s *subject) string {
			s.typed()
			// Each event comes with the beginning of the next.
			b, c := added(cactusHeader, "b"), added(cactusHeader, "c")
			s.answer(replies{apitest.StreamedList: unsupported, apitest.Watch: open(b+c[:20], c[20:]+c[:20])})
			var heard []time.Duration
			began := time.Now()
			s.onAdd(func(*gardenv1.Cactus) { heard = append(heard, time.Since(began)) })
			stop := s.run()
			time.Sleep(time.Second)
			stop()
			return fmt.Sprint(heard)
		})
	})
	t.Run("an edit", func(t *testing.T) {
		difference{"A cached object that the program has edited", "[stream@ stream@2], water: 1", "[stream@ stream@2], water: 9"}.check(t, func(s *subject) string {
			s.typed()
			s.run()
			cached := func() *gardenv1.Cactus { return s.GetStore().List()[0].(*gardenv1.Cactus) }
			cached().Spec.Water = 9
			s.compact()
			return fmt.Sprint(s.requests(), ", water: ", cached().Spec.Water)
		})
	})
	t.Run("a brief object", func(t *testing.T) {
		difference{
			"An object that came and went before a `WaitForFresh`",
			"list a=1, add brief=1, delete brief=1; [desert/a desert/brief]",
			"list a=1, add brief=1, delete brief=1; [desert/a]",
		}.check(t, func(s *subject) string {
			s.typed()
			calls, _ := s.record()
			s.run()
			s.server.Allow(0)
			s.server.Put("brief", 1)
			s.server.Delete("brief")
			if o, ours := s.SharedIndexInformer.(owned); ours {
				must(s.T, o.factory.WaitForFresh(s.Context()))
			}
			s.server.Allow(1)
			synctest.Wait()
			between := s.keys()
			s.server.Allow(-1)
			return fmt.Sprint(told(calls), "; ", between)
		})
	})
	t.Run("a slow transform", func(t *testing.T) {
		difference{"A transform in a paged list", "read in 0s, 3 objects", "read in 20s, 3 objects"}.check(t, func(s *subject) string {
			s.typed()
			must(s.T, s.SetTransform(func(obj any) (any, error) {
				time.Sleep(10 * time.Second)
				return obj, nil
			}))
			page := &timedBody{Reader: strings.NewReader(`{"apiVersion":"garden.example.com/v1","kind":"CactusList","metadata":{"resourceVersion":"2"},
				"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}},{"metadata":{"name":"c"}}]}`)}
			s.answer(replies{apitest.StreamedList: unsupported, apitest.List: func(apitest.Request) *http.Response {
				response := apitest.Reply(http.StatusOK, runtime.ContentTypeJSON, nil)
				response.Body = page
				return response
			}})
			began := time.Now()
			s.run()
			<-s.HasSyncedChecker().Done()
			return fmt.Sprint("read in ", page.closed.Sub(began), ", ", len(s.keys()), " objects")
		})
	})
}

type timedBody struct {
	io.Reader
	closed time.Time
}

func (b *timedBody) Close() error {
	b.closed = time.Now()
	return nil
}
