package apitest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Request is a request to the server.
type Request struct{ *http.Request }

// The things that a request can ask for.
const (
	StreamedList = "stream"
	Watch        = "watch"
	List         = "list"
	Metadata     = "metadata"
)

// Verb returns one of the constants above.
func (r Request) Verb() string {
	switch {
	case r.Param("sendInitialEvents") == "true":
		return StreamedList
	case r.Param("watch") == "true":
		return Watch
	case strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList"):
		return Metadata
	default:
		return List
	}
}

// Param returns a parameter of the URL.
func (r Request) Param(name string) string { return r.URL.Query().Get(name) }

// Namespace returns the one in the URL, or "".
func (r Request) Namespace() string {
	_, rest, _ := strings.Cut(r.URL.Path, "/namespaces/")
	namespace, _, _ := strings.Cut(rest, "/")
	return namespace
}

// selects reports whether the cactus, which may be nil, is in the request's scope. Of a
// field selector it knows only the terms that exclude a namespace.
func (r Request) selects(cactus *gardenv1.Cactus) bool {
	selector, err := labels.Parse(r.Param("labelSelector"))
	return cactus != nil && err == nil && selector.Matches(labels.Set(cactus.Labels)) &&
		(r.Namespace() == "" || r.Namespace() == cactus.Namespace) &&
		!slices.Contains(strings.Split(r.Param("fieldSelector"), ","), "metadata.namespace!="+cactus.Namespace)
}

// event returns a change as the request's watch shows it, or nil.
func (r Request) event(c change) []byte {
	switch was, is := r.selects(c.before), r.selects(c.cactus); {
	case is && !was:
		return Event(watch.Added, c.cactus)
	case is:
		return Event(c.kind, c.cactus)
	case was:
		last := c.before.DeepCopy()
		last.ResourceVersion = c.cactus.ResourceVersion
		return Event(watch.Deleted, last)
	default:
		return nil
	}
}

// Verbs returns the verb of each request.
func Verbs(requests []Request) []string {
	verbs := make([]string, len(requests))
	for i, r := range requests {
		verbs[i] = r.Verb()
	}
	return verbs
}

var kinds = map[string]metav1.TypeMeta{
	"cacti":       {APIVersion: "garden.example.com/v1", Kind: "Cactus"},
	"greenhouses": {APIVersion: "garden.example.com/v1", Kind: "Greenhouse"},
	"forecasts":   {APIVersion: "weather.example.com/v1", Kind: "Forecast"},
}

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(httpRequest *http.Request) (*http.Response, error) {
	request := Request{httpRequest}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.requests = append(s.requests, request)
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil {
		if response, err := intercept(request); response != nil || err != nil {
			return response, err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	kind := kinds[path.Base(request.URL.Path)]
	var cacti []*gardenv1.Cactus
	switch {
	case request.URL.Path == "/apis/garden.example.com/v1":
		resources := []metav1.APIResource{{Name: "cacti", Namespaced: true}, {Name: "greenhouses"}}
		if s.uninstalled {
			resources = resources[1:]
		}
		return Reply(http.StatusOK, "application/json", encode(metav1.APIResourceList{APIResources: resources})), nil
	case kind.Kind == "", kind.Kind == "Greenhouse" && request.Namespace() != "", kind.Kind == "Cactus" && s.uninstalled:
		return NotFound(), nil
	case kind.Kind == "Cactus":
		cacti = slices.DeleteFunc(s.sortedLocked(), func(c *gardenv1.Cactus) bool { return !request.selects(c) })
	}
	if verb := request.Verb(); verb == List || verb == Metadata {
		return s.listLocked(request, kind, cacti), nil
	}
	return s.watchLocked(request, kind, cacti), nil
}

func (s *Server) listLocked(request Request, kind metav1.TypeMeta, cacti []*gardenv1.Cactus) *http.Response {
	list := struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta    `json:"metadata"`
		Items    []*gardenv1.Cactus `json:"items"`
	}{metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind + "List"}, metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}, cacti}

	// A token is "version/name". There are no old snapshots, so any write expires it.
	if version, after, continued := strings.Cut(request.Param("continue"), "/"); continued {
		if version != list.Metadata.ResourceVersion {
			return Failure(apierrors.NewResourceExpired("the continue token is too old"))
		}
		list.Items = slices.DeleteFunc(list.Items, func(c *gardenv1.Cactus) bool { return NameOf(c) <= after })
	}
	if limit, _ := strconv.Atoi(request.Param("limit")); limit > 0 && len(list.Items) > limit {
		list.Items = list.Items[:limit]
		list.Metadata.Continue = list.Metadata.ResourceVersion + "/" + NameOf(list.Items[limit-1])
	}
	return Reply(http.StatusOK, "application/json", s.rewrite(encode(list)))
}

func (s *Server) watchLocked(request Request, kind metav1.TypeMeta, cacti []*gardenv1.Cactus) *http.Response {
	body := &stream{server: s, request: request, epoch: s.epoch, silent: kind.Kind != "Cactus"}
	body.sent, _ = strconv.Atoi(request.Param("resourceVersion"))
	if request.Verb() == StreamedList {
		body.sent = s.version
		for _, cactus := range cacti {
			body.pending.Write(s.rewrite(Event(watch.Added, cactus)))
		}
		body.pending.Write(s.rewrite(Event(watch.Bookmark, metav1.PartialObjectMetadata{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: strconv.Itoa(s.version),
			Annotations:     map[string]string{metav1.InitialEventsAnnotationKey: "true"},
		}})))
	}
	s.streams++
	response := Reply(http.StatusOK, "application/json", nil)
	response.Body = body
	return response
}

// stream is the body of a watch.
type stream struct {
	server  *Server
	request Request
	epoch   int
	silent  bool
	sent    int // the last version
	pending bytes.Buffer
	expired bool
	closed  bool
}

func (w *stream) Read(p []byte) (int, error) {
	for {
		if err := w.request.Context().Err(); err != nil {
			return 0, err
		}
		if w.pending.Len() > 0 {
			return w.pending.Read(p)
		}
		changed, err := w.fill()
		if err != nil {
			return 0, err
		}
		if w.pending.Len() == 0 {
			select {
			case <-changed:
			case <-w.request.Context().Done():
			}
		}
	}
}

// fill adds the next event to pending, if there is one.
func (w *stream) fill() (changed <-chan struct{}, err error) {
	s := w.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case w.expired || w.closed:
		return nil, io.EOF
	case w.epoch != s.epoch:
		return nil, io.ErrUnexpectedEOF
	case w.silent:
	case w.sent < s.oldest:
		// As on a real server, this comes as an event after an HTTP 200.
		w.pending.Write(Event(watch.Error, status(apierrors.NewResourceExpired("too old resource version"))))
		w.expired = true
	case s.credit != 0 && !slices.Contains(s.muted, w.request.Namespace()):
		next, _ := slices.BinarySearchFunc(s.history, w.sent+1, func(c change, version int) int { return c.version - version })
		for ; next < len(s.history) && w.pending.Len() == 0; next++ {
			w.pending.Write(s.rewrite(w.request.event(s.history[next])))
			w.sent = s.history[next].version
		}
		if w.pending.Len() > 0 {
			s.credit--
		}
	}
	if s.uninstalled && !w.silent && w.pending.Len() == 0 {
		return nil, io.EOF
	}
	return s.changed, nil
}

func (w *stream) Close() error {
	w.server.edit(func() {
		if !w.closed {
			w.closed = true
			w.server.streams--
		}
	})
	return nil
}

// Reply returns a complete response.
func Reply(code int, contentType string, body []byte) *http.Response {
	return &http.Response{
		StatusCode: code,
		Header:     http.Header{"Content-Type": {contentType}},
		Body:       io.NopCloser(bytes.NewReader(body)),
	}
}

// Failure returns the response that a server gives for an error.
func Failure(err *apierrors.StatusError) *http.Response {
	return Reply(int(err.Status().Code), "application/json", encode(status(err)))
}

// NotFound returns the response for a resource that is not installed.
func NotFound() *http.Response {
	return Reply(http.StatusNotFound, "text/plain", []byte("404 page not found"))
}

// Event returns one frame of a watch.
func Event[T any](kind watch.EventType, object T) []byte {
	return append(encode(struct {
		Type   watch.EventType `json:"type"`
		Object T               `json:"object"`
	}{kind, object}), '\n')
}

func status(err *apierrors.StatusError) metav1.Status {
	s := err.Status()
	s.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return s
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
