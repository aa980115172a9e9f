package apitest

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// RecordedVersions is where the versions of recordings begin. All have as many digits as it,
// so that one can be written over another in an encoded reply.
const RecordedVersions = 7_000_000_000

// A Recording is a collection that is encoded beforehand, so that to serve it costs a benchmark
// next to nothing. It holds no objects, ignores selectors and, like kube-apiserver's watch cache,
// the limit of a list. Its watch sends only what Send is given.
type Recording struct {
	// Keys and Versions are those of the objects, in the order of the list.
	Keys     []string
	Versions []int
	// OnRead, if set, is called before each tenth of the collection is read.
	OnRead atomic.Pointer[func()]

	server  *Server
	kind    Kind
	options RecordingOptions
	// streams says whether whole is the start of a watch, or a list.
	streams bool
	// whole has the version of each object, and then that of the collection.
	whole Versioned
	// zipped is whole in gzip. It is empty if whole has changed since.
	zipped []byte
	// metadata has each object's, in JSON.
	metadata []Versioned
	feed     chan []byte
}

// RecordingOptions say what a recording can serve, and where it is kept.
type RecordingOptions struct {
	// Gzip zips the collection as kube-apiserver does. Unless the request has an Accept-Encoding, it
	// then unzips it as net/http's transport does.
	Gzip bool
	// Metadata lets it answer lists of metadata.
	Metadata bool
	// Reserve, if set, returns the empty slices in which the collection is kept.
	Reserve func(capacity int) []byte
}

// Versioned is encoded objects, and where their versions are.
type Versioned struct {
	Data []byte
	at   []int
}

// FindVersions looks for a run of consecutive versions.
func FindVersions(data []byte, first, count int) Versioned {
	v := Versioned{Data: data}
	for at := 0; len(v.at) < count; {
		at += bytes.Index(data[at:], []byte(strconv.Itoa(first+len(v.at))))
		v.at = append(v.at, at)
	}
	return v
}

// Set writes a version over the nth.
func (v Versioned) Set(n, version int) { copy(v.Data[v.at[n]:], strconv.Itoa(version)) }

// Record gives the objects new versions, and encodes them: as a streamed list, unless the
// server's habits rule that out. Replay then says where they are served.
func (s *Server) Record(kind Kind, objects []Object, options RecordingOptions) *Recording {
	if options.Reserve == nil {
		options.Reserve = func(capacity int) []byte { return make([]byte, 0, capacity) }
	}
	r := &Recording{server: s, kind: kind, options: options, feed: make(chan []byte, 1)}
	var first int
	s.edit(func() {
		first, r.streams = max(s.version+1, RecordedVersions), !s.habits.NoStreamedLists
		s.version = first + len(objects)
	})
	last := first + len(objects)
	var data []byte
	for n, obj := range objects {
		obj.SetResourceVersion(strconv.Itoa(first + n))
		r.Keys, r.Versions = append(r.Keys, cache.MetaObjectToName(obj).String()), append(r.Versions, first+n)
		if r.streams {
			data = append(data, kind.Event(watch.Added, obj)...)
		}
		if options.Metadata {
			item := meta.AsPartialObjectMetadata(obj)
			item.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"))
			r.metadata = append(r.metadata, FindVersions(encode(item), first+n, 1))
		}
	}
	if r.streams {
		data = append(data, kind.bookmark(last, true)...)
	} else {
		data = kind.list(metav1.ListMeta{ResourceVersion: strconv.Itoa(last)}, objects)
	}
	r.whole = FindVersions(append(options.Reserve(len(data)), data...), first, len(objects))
	r.whole.at = append(r.whole.at, bytes.Index(data, []byte(strconv.Itoa(last))))
	if options.Gzip {
		r.zipped = options.Reserve(len(data))
		r.Zip()
	}
	return r
}

// Replay serves a recording as a resource in one namespace, or with "" in all.
func (s *Server) Replay(resource, namespace string, r *Recording) {
	s.edit(func() { s.recordings[key{resource, namespace}] = r })
}

// Zip compresses the collection if it has changed, so that the next request for it need not.
func (r *Recording) Zip() {
	if r.options.Gzip && len(r.zipped) == 0 {
		zipped := bytes.NewBuffer(r.zipped)
		w := sure(gzip.NewWriterLevel(zipped, gzip.BestSpeed))
		sure(w.Write(r.whole.Data))
		sure(w, w.Close())
		r.zipped = zipped.Bytes()
	}
}

// Touch gives the nth object a new version without telling the watch, and returns it.
// No list may be under way.
func (r *Recording) Touch(n int) (version int) {
	r.server.edit(func() { r.server.version++; version = r.server.version })
	r.Versions[n] = version
	r.whole.Set(n, version)
	r.whole.Set(len(r.Keys), version)
	if r.options.Metadata {
		r.metadata[n].Set(0, version)
	}
	r.zipped = r.zipped[:0]
	return version
}

// Send gives frames to the open watch, of which there must be one.
func (r *Recording) Send(frames []byte) { r.feed <- frames }

// Expire ends the open watch with a 410.
func (r *Recording) Expire() { r.Send(r.kind.expired()) }

func (r *Recording) answer(request Request, version int) *http.Response {
	verb := request.Verb()
	switch {
	case verb == Metadata && r.options.Metadata:
		return r.listMetadata(request, version)
	case verb == Metadata, verb == List && r.streams:
		return Reply(http.StatusUnprocessableEntity, "text/plain", []byte("that was not recorded"))
	}
	body := newPlayback(request.Context(), r)
	staysZipped := r.options.Gzip && verb != Watch && request.Header.Get("Accept-Encoding") == "gzip"
	if verb != Watch {
		body.collection = r.collection(staysZipped)
	}
	if verb != List {
		body.feed = r.feed
	}
	response := Reply(http.StatusOK, r.kind.MediaType(), nil)
	response.Body = body
	if staysZipped {
		response.Header.Set("Content-Encoding", "gzip")
		body.feedsGzip = true
	}
	return response
}

func (r *Recording) collection(staysZipped bool) io.Reader {
	if !r.options.Gzip {
		return bytes.NewReader(r.whole.Data)
	}
	if r.Zip(); staysZipped {
		return bytes.NewReader(r.zipped)
	}
	return sure(gzip.NewReader(bytes.NewReader(r.zipped)))
}

// listMetadata honours a limit of 1, with which a client asks for the server's version.
func (r *Recording) listMetadata(request Request, version int) *http.Response {
	items, listMeta := r.metadata, metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}
	if request.Param("limit") == "1" && len(items) > 1 {
		items, listMeta.Continue = items[:1], "more"
	}
	// The items are not passed to the encoder, which would parse them.
	const end = "]}"
	list := jsonList(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList"), listMeta, []Object{})
	encoded := make([][]byte, len(items))
	for n, item := range items {
		encoded[n] = item.Data
	}
	return Reply(http.StatusOK, runtime.ContentTypeJSON, slices.Concat(list[:len(list)-len(end)], bytes.Join(encoded, []byte(",")), []byte(end)))
}
