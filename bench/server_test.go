package bench

import (
	"net/http"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// server is an API server with one recorded collection of a workload.
type server struct {
	workload
	*apitest.Recording
	api *apitest.Server
}

// newServer returns one that has either streamed lists or plain ones.
func newServer(b *testing.B, w workload, size int, streams bool) *server {
	api := apitest.New()
	api.SetHabits(apitest.Habits{NoStreamedLists: !streams})
	recording := api.Record(w.kind, w.objects(size), apitest.RecordingOptions{
		Gzip: *gzipped, Reserve: func(capacity int) []byte { return reserveOffHeap(b, capacity) },
	})
	api.Replay(w.kind.Resource, "", recording)
	return &server{w, recording, api}
}

// config has net/http's transport in front of the server, since our informers unzip a reply
// themselves only if they know the transport.
func (s *server) config() *rest.Config {
	config, transport := unlimited(s.api, s.kind), &http.Transport{}
	transport.RegisterProtocol("http", s.api)
	config.Transport = transport
	return config
}

// unlimited returns a configuration with no rate limit, whose waits would hide the work in elapsed times.
func unlimited(api *apitest.Server, kind apitest.Kind) *rest.Config {
	config := api.Config()
	config.QPS, config.ContentType = -1, kind.MediaType()
	return config
}

func (s *server) check(b *testing.B, store cache.Store) { checkStore(b, store, s.Keys, s.Versions) }

// checkStore fails unless the store has that version of each key, and no other key.
func checkStore(b *testing.B, store cache.Store, keys []string, versions []int) {
	if stored := len(store.ListKeys()); stored != len(keys) {
		b.Fatalf("the store has %d objects, want %d", stored, len(keys))
	}
	for n, key := range keys {
		obj, found, err := store.GetByKey(key)
		must(b, err)
		if !found || obj.(object).GetResourceVersion() != strconv.Itoa(versions[n]) {
			b.Fatalf("the store lacks version %d of %s", versions[n], key)
		}
	}
}

func offHeap(b *testing.B, data []byte) []byte { return append(reserveOffHeap(b, len(data)), data...) }
