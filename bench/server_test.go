package bench

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Every version has as many digits as firstVersion, so that one can be written
// over another in an encoded reply.
const firstVersion = 7_000_000_000

// encoded is a reply, or part of one, and where the versions are in it.
type encoded struct {
	data     []byte
	versions []int
}

// findVersions looks for a run of consecutive versions.
func findVersions(data []byte, first, count int) encoded {
	e := encoded{data: data}
	for at := 0; len(e.versions) < count; {
		at += bytes.Index(data[at:], []byte(strconv.Itoa(first+len(e.versions))))
		e.versions = append(e.versions, at)
	}
	return e
}

func (e encoded) setVersion(n, version int) { copy(e.data[e.versions[n]:], strconv.Itoa(version)) }

// server is an http.RoundTripper for one collection. It allows one watch at a time.
//
// It gzips the collection as kube-apiserver does, and unzips it as net/http's transport does.
// Later events are not compressed, as on any watch that did not begin with a streamed list.
type server struct {
	workload
	// streams says whether it has streaming lists.
	streams bool
	keys    []string
	// whole is the collection, as a list or as the start of a watch.
	whole encoded
	// zipped is the same in gzip. It is empty if whole has changed since.
	zipped  []byte
	expired []byte

	versions []int
	latest   int

	requests atomic.Int64
	// feed takes what the open watch is to send next.
	feed chan []byte
	// onRead, if set, is called before each tenth of the collection is read.
	onRead atomic.Pointer[func()]
}

func newServer(b *testing.B, w workload, size int, streams bool) *server {
	s := &server{workload: w, streams: streams, latest: firstVersion + size, feed: make(chan []byte)}
	var data []byte
	var items []runtime.Object
	for n, obj := range w.objects(size) {
		obj.SetResourceVersion(strconv.Itoa(firstVersion + n))
		s.keys, s.versions = append(s.keys, cache.MetaObjectToName(obj).String()), append(s.versions, firstVersion+n)
		if streams {
			data = append(data, w.event(b, watch.Added, obj)...)
		} else {
			items = append(items, obj)
		}
	}
	if streams {
		end := w.empty(b, "").(object)
		end.SetResourceVersion(strconv.Itoa(s.latest))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		data = append(data, w.event(b, watch.Bookmark, end)...)
	} else {
		list := w.empty(b, "List")
		must(b, meta.SetList(list, items))
		list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(s.latest))
		data = w.encode(b, list)
	}
	s.whole = findVersions(offHeap(b, data), firstVersion, size)
	s.whole.versions = append(s.whole.versions, bytes.Index(data, []byte(strconv.Itoa(s.latest))))
	s.expired = w.event(b, watch.Error, &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired})
	s.zipped = reserveOffHeap(b, len(data))
	s.zip()
	return s
}

// zip compresses the collection, so that the next request for it need not.
func (s *server) zip() []byte {
	if len(s.zipped) == 0 {
		// No call can fail, since the level is valid and the writer is a buffer.
		zipped := bytes.NewBuffer(s.zipped)
		w, _ := gzip.NewWriterLevel(zipped, gzip.BestSpeed)
		_, _ = w.Write(s.whole.data)
		_ = w.Close()
		s.zipped = zipped.Bytes()
	}
	return s.zipped
}

func (s *server) collection() (io.Reader, error) {
	if !*gzipped {
		return bytes.NewReader(s.whole.data), nil
	}
	return gzip.NewReader(bytes.NewReader(s.zip()))
}

// touch gives an object a new version, without telling the watch.
func (s *server) touch(n int) {
	s.latest++
	s.versions[n] = s.latest
	s.whole.setVersion(n, s.latest)
	s.whole.setVersion(len(s.keys), s.latest)
	s.zipped = s.zipped[:0]
}

func (s *server) check(b *testing.B, store cache.Store) { checkStore(b, store, s.keys, s.versions) }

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

func (s *server) config() *rest.Config {
	return &rest.Config{Host: "http://memory.invalid", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: s.mediaType}}
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.requests.Add(1)
	query := request.URL.Query()
	watching, initial := query.Get("watch") == "true", query.Get("sendInitialEvents") == "true"
	reply := &body{server: s}
	reply.ctx, reply.cancel = context.WithCancel(request.Context())
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {s.mediaType}}, Body: reply, Request: request}
	var err error
	switch {
	case initial && !s.streams, !watching && s.streams:
		response.StatusCode = http.StatusUnprocessableEntity
	case !watching: // Like kube-apiserver's watch cache, it ignores the limit.
		reply.first, err = s.collection()
	case initial:
		reply.feed = s.feed
		reply.first, err = s.collection()
	default:
		reply.feed = s.feed
	}
	return response, err
}

type body struct {
	server *server
	ctx    context.Context
	cancel context.CancelFunc
	// first is read to its end before anything from the feed.
	first io.Reader
	rest  []byte
	feed  <-chan []byte
	// untilHook counts down the bytes to the next call of onRead.
	untilHook int
}

func (r *body) Read(p []byte) (int, error) {
	if r.first != nil {
		return r.readFirst(p)
	}
	if len(r.rest) == 0 {
		if r.feed == nil {
			return 0, io.EOF
		}
		select {
		case r.rest = <-r.feed:
		case <-r.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func (r *body) readFirst(p []byte) (int, error) {
	if hook := r.server.onRead.Load(); hook != nil && r.untilHook <= 0 {
		(*hook)()
		r.untilHook = len(r.server.whole.data) / 10
	}
	n, err := r.first.Read(p)
	r.untilHook -= n
	if errors.Is(err, io.EOF) {
		r.first, err = nil, nil
	}
	return n, err
}

func (r *body) Close() error {
	r.cancel()
	return nil
}

func offHeap(b *testing.B, data []byte) []byte { return append(reserveOffHeap(b, len(data)), data...) }
