package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/bench/internal/population"
)

// perNamespace is how many objects each namespace of a cluster has.
const perNamespace = 50

// cluster is an http.RoundTripper for cacti in many namespaces. A request costs it
// the same however many there are. It serves streamed lists, watches and lists of
// metadata, each for one namespace, and refuses anything else.
type cluster struct {
	names      []string
	namespaces map[string]*namespace
	latest     atomic.Int64
	// bookmark closes a streamed list, and expired ends a watch with a 410.
	bookmark encoded
	expired  []byte

	streamedLists, metadataLists atomic.Int64
}

type namespace struct {
	keys     []string
	versions []int
	// adds is the start of a streamed list.
	adds encoded
	// metadata is the items of a list, with commas between. The first ends at firstEnd.
	metadata encoded
	firstEnd int
	// feed takes what the open watch is to send next.
	feed chan []byte
}

func newCluster(b *testing.B, size int) *cluster {
	c := &cluster{namespaces: map[string]*namespace{}}
	for n := range size {
		name := fmt.Sprintf("tenant-%04d", n)
		c.names, c.namespaces[name] = append(c.names, name), newNamespace(b, name, n*perNamespace)
	}
	c.latest.Store(int64(firstVersion + size*perNamespace))

	end := cacti.empty(b, "").(object)
	end.SetResourceVersion(strconv.Itoa(firstVersion))
	end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	c.bookmark = findVersions(cacti.event(b, watch.Bookmark, end), firstVersion, 1)
	c.expired = cacti.event(b, watch.Error, &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired})
	return c
}

// newNamespace numbers its objects from first.
func newNamespace(b *testing.B, name string, first int) *namespace {
	ns := &namespace{feed: make(chan []byte, 1)}
	var adds []byte
	var items [][]byte
	for n := first; n < first+perNamespace; n++ {
		obj := population.Cactus(n)
		obj.SetNamespace(name)
		obj.SetResourceVersion(strconv.Itoa(firstVersion + n))
		ns.keys, ns.versions = append(ns.keys, cache.MetaObjectToName(obj).String()), append(ns.versions, firstVersion+n)
		adds = append(adds, cacti.event(b, watch.Added, obj)...)
		item, err := json.Marshal(metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
			ObjectMeta: obj.ObjectMeta,
		})
		must(b, err)
		items = append(items, item)
	}
	ns.adds = findVersions(bytes.Clone(adds), firstVersion+first, perNamespace)
	ns.metadata, ns.firstEnd = findVersions(bytes.Join(items, []byte(",")), firstVersion+first, perNamespace), len(items[0])
	return ns
}

// touch gives a namespace's last object a new version, without telling the watch.
func (c *cluster) touch(name string) {
	const last = perNamespace - 1
	ns, version := c.namespaces[name], int(c.latest.Add(1))
	ns.versions[last] = version
	ns.adds.setVersion(last, version)
	ns.metadata.setVersion(last, version)
}

// check fails unless the store has the latest version of every object in these
// namespaces, and no more.
func (c *cluster) check(b *testing.B, store cache.Store, names []string) {
	var keys []string
	var versions []int
	for _, name := range names {
		keys, versions = append(keys, c.namespaces[name].keys...), append(versions, c.namespaces[name].versions...)
	}
	checkStore(b, store, keys, versions)
}

func (c *cluster) config() *rest.Config {
	return &rest.Config{Host: "http://memory.invalid", Transport: c, QPS: -1}
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {cacti.mediaType}}, Request: request}
	query, latest := request.URL.Query(), int(c.latest.Load())
	switch ns := c.namespaces[path.Base(path.Dir(request.URL.Path))]; {
	case ns == nil:
		response.StatusCode, response.Body = http.StatusForbidden, http.NoBody
	case query.Get("sendInitialEvents") == "true":
		c.streamedLists.Add(1)
		end := encoded{bytes.Clone(c.bookmark.data), c.bookmark.versions}
		end.setVersion(0, latest)
		response.Body = ns.watch(request.Context(), ns.adds.data, end.data)
	case query.Get("watch") == "true":
		response.Body = ns.watch(request.Context())
	case strings.Contains(request.Header.Get("Accept"), "as=PartialObjectMetadataList"):
		items, token := ns.metadata.data, ""
		if query.Get("limit") == "1" {
			items, token = items[:ns.firstEnd], "more"
		} else {
			c.metadataLists.Add(1)
		}
		start := fmt.Sprintf(`{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1","metadata":{"resourceVersion":"%d","continue":%q},"items":[`, latest, token)
		response.Body = io.NopCloser(io.MultiReader(strings.NewReader(start), bytes.NewReader(items), strings.NewReader("]}")))
	default:
		response.StatusCode, response.Body = http.StatusUnprocessableEntity, http.NoBody
	}
	return response, nil
}

// watch returns a body that sends the parts, and then whatever the feed is given.
func (ns *namespace) watch(ctx context.Context, parts ...[]byte) io.ReadCloser {
	w := &watchBody{parts: parts, feed: ns.feed}
	w.ctx, w.cancel = context.WithCancel(ctx)
	return w
}

type watchBody struct {
	ctx    context.Context
	cancel context.CancelFunc
	parts  [][]byte
	feed   <-chan []byte
}

func (w *watchBody) Read(p []byte) (int, error) {
	if len(w.parts) == 0 {
		select {
		case part := <-w.feed:
			w.parts = [][]byte{part}
		case <-w.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, w.parts[0])
	w.parts[0] = w.parts[0][n:]
	if len(w.parts[0]) == 0 {
		w.parts = w.parts[1:]
	}
	return n, nil
}

func (w *watchBody) Close() error {
	w.cancel()
	return nil
}
