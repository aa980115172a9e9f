package apitest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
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
	resource := path.Base(request.URL.Path)
	if recording := s.recordings[key{resource, request.Namespace()}]; recording != nil {
		return recording.answer(request, s.version)
	}
	kinds := s.installedLocked()
	if listed := discover(request.URL.Path, kinds); listed != nil {
		return Reply(http.StatusOK, "application/json", encode(metav1.APIResourceList{APIResources: listed}))
	}
	n := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Resource == resource })
	if n < 0 || kinds[n].ClusterScoped && request.Namespace() != "" {
		return NotFound()
	}
	in := scopeOf(kinds[n], request)
	if verb := request.Verb(); verb == List || verb == Metadata {
		return s.listLocked(request, in)
	}
	return s.watchLocked(request, in)
}

// installedLocked returns the kinds that requests can find, by resource.
func (s *Server) installedLocked() []Kind {
	kinds := slices.Collect(maps.Values(s.kinds))
	for _, kind := range bystanders {
		if _, served := s.kinds[kind.Resource]; !served {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b Kind) int { return strings.Compare(a.Resource, b.Resource) })
	return slices.DeleteFunc(kinds, func(kind Kind) bool { return s.uninstalled && kind == Cacti })
}

// discover returns the resources of the group and version that a path names, or nil.
func discover(urlPath string, kinds []Kind) (resources []metav1.APIResource) {
	for _, kind := range kinds {
		if version := kind.GroupVersion().String(); urlPath == "/apis/"+version || urlPath == "/api/"+version {
			resources = append(resources, metav1.APIResource{Name: kind.Resource, Kind: kind.Kind, Namespaced: !kind.ClusterScoped})
		}
	}
	return resources
}

func (s *Server) listLocked(request Request, in scope) *http.Response {
	items, listMeta := s.selectLocked(in), metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}

	// A token is "version/name". There are no old snapshots, so any write expires it.
	if version, after, continued := strings.Cut(request.Param("continue"), "/"); continued {
		if version != listMeta.ResourceVersion {
			return Failure(apierrors.NewResourceExpired("the continue token is too old"))
		}
		items = slices.DeleteFunc(items, func(obj Object) bool { return NameOf(obj) <= after })
	}
	if limit, _ := strconv.Atoi(request.Param("limit")); limit > 0 && !s.habits.IgnoresLimit && len(items) > limit {
		items = items[:limit]
		listMeta.Continue = listMeta.ResourceVersion + "/" + NameOf(items[limit-1])
	}
	if s.habits.NoVersions {
		listMeta.ResourceVersion = ""
	}
	return Reply(http.StatusOK, in.kind.MediaType(), s.renderLocked(in.kind.list(listMeta, items)))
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
