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
	intercept, habits := s.intercept, s.habits
	s.mu.Unlock()
	if intercept != nil {
		if response, err := intercept(request); response != nil || err != nil {
			return response, err
		}
	}

	if refusal, err := s.refuse(request, habits); refusal != nil || err != nil {
		return refusal, err
	}
	return habits.deliver(request, s.answer(request))
}

func (s *Server) answer(request Request) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := kinds[path.Base(request.URL.Path)]
	var cacti []*gardenv1.Cactus
	switch {
	case request.URL.Path == "/apis/garden.example.com/v1":
		resources := []metav1.APIResource{{Name: "cacti", Kind: "Cactus", Namespaced: true}, {Name: "greenhouses", Kind: "Greenhouse"}}
		if s.uninstalled {
			resources = resources[1:]
		}
		return Reply(http.StatusOK, "application/json", encode(metav1.APIResourceList{APIResources: resources}))
	case kind.Kind == "", kind.Kind == "Greenhouse" && request.Namespace() != "", kind.Kind == "Cactus" && s.uninstalled:
		return NotFound()
	case kind.Kind == "Cactus":
		cacti = s.selectLocked(scopeOf(request))
	}
	if verb := request.Verb(); verb == List || verb == Metadata {
		return s.listLocked(request, kind, cacti)
	}
	return s.watchLocked(request, kind, cacti)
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
	if limit, _ := strconv.Atoi(request.Param("limit")); limit > 0 && !s.habits.IgnoresLimit && len(list.Items) > limit {
		list.Items = list.Items[:limit]
		list.Metadata.Continue = list.Metadata.ResourceVersion + "/" + NameOf(list.Items[limit-1])
	}
	if s.habits.NoVersions {
		list.Metadata.ResourceVersion = ""
	}
	return Reply(http.StatusOK, "application/json", s.renderLocked(encode(list)))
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

// ErrorEvent returns the frame with which a server ends a watch that has failed.
func ErrorEvent(err *apierrors.StatusError) []byte { return Event(watch.Error, status(err)) }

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
