package bench

import (
	"fmt"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/bench/internal/population"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// perNamespace is how many objects each namespace of a cluster has.
const perNamespace = 50

// cluster is an API server with a recorded collection of cacti in each of many namespaces.
type cluster struct {
	*apitest.Server
	names      []string
	namespaces map[string]*apitest.Recording
}

func newCluster(size int) *cluster {
	c := &cluster{Server: apitest.New(), namespaces: map[string]*apitest.Recording{}}
	for n := range size {
		name, objects := fmt.Sprintf("tenant-%04d", n), make([]object, perNamespace)
		for i := range objects {
			objects[i] = population.Cactus(n*perNamespace + i)
			objects[i].SetNamespace(name)
		}
		c.names, c.namespaces[name] = append(c.names, name), c.Record(cacti.kind, objects, apitest.RecordingOptions{Metadata: true})
		c.Replay(cacti.kind.Resource, name, c.namespaces[name])
	}
	return c
}

// check fails unless the store has the latest version of every object in these
// namespaces, and no more.
func (c *cluster) check(b *testing.B, store cache.Store, names []string) {
	var keys []string
	var versions []int
	for _, name := range names {
		keys, versions = append(keys, c.namespaces[name].Keys...), append(versions, c.namespaces[name].Versions...)
	}
	checkStore(b, store, keys, versions)
}

// takeLists counts the requests for a whole collection since it was last called.
func (c *cluster) takeLists() (streamed, metadata int) {
	for _, request := range c.TakeRequests() {
		switch verb := request.Verb(); {
		case verb == apitest.StreamedList:
			streamed++
		case verb == apitest.Metadata && request.Param("limit") != "1":
			metadata++
		}
	}
	return streamed, metadata
}
