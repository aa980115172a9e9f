package apitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// Habits are ways in which real servers, and the proxies before them, behave. A new
// server has none.
type Habits struct {
	// BookmarkEvery is the time between a watch's bookmarks. As on kube-apiserver, a watch
	// gets none until the version has moved on from where it began.
	BookmarkEvery time.Duration
	// EndsWatches honours timeoutSeconds.
	EndsWatches bool
	// ChecksVersions makes a list that asks for a future version wait 3 seconds for it,
	// and then fail with ResourceVersionTooLarge. A watch is still accepted in silence.
	ChecksVersions bool
	// RequestTimeout limits a list, the reading of its body included. So does its context then.
	RequestTimeout time.Duration

	// NoStreamedLists refuses them with a 422, as a server without the feature does.
	NoStreamedLists bool
	// StreamedListsFail ends them with an error event, as kube-apiserver does on an old etcd.
	StreamedListsFail bool
	// NoWatch answers watches and streamed lists with a 405.
	NoWatch bool
	// IgnoresLimit puts every list in one reply.
	IgnoresLimit bool

	// NoVersions gives lists no version and starts watches from now, as OpenShift's
	// projects API does. It implies NoStreamedLists.
	NoVersions bool
	// OpaqueVersions sends versions that are not numbers.
	OpaqueVersions bool
	// ReplaysWatches makes a watch ignore its version, and begin with an add for all that exists.
	ReplaysWatches bool

	// HoldsHeaders is a proxy that sends nothing of a watch until its first event, or its end.
	HoldsHeaders bool
}

const (
	// versionPatience is how long kube-apiserver waits for its cache to reach a version.
	versionPatience = 3 * time.Second
	// OpaquePrefix comes before the number in an opaque version.
	OpaquePrefix = "rev."
)

// SetHabits applies to the requests from then on.
func (s *Server) SetHabits(habits Habits) { s.edit(func() { s.habits = habits }) }

// version returns the one that the request names, or 0.
func (r Request) version() int {
	version, _ := strconv.Atoi(strings.TrimPrefix(r.Param("resourceVersion"), OpaquePrefix))
	return version
}

// renderLocked returns a list or an event as it is sent.
func (s *Server) renderLocked(encoded []byte) []byte {
	if s.habits.OpaqueVersions {
		const key = `"resourceVersion":"`
		encoded = bytes.ReplaceAll(encoded, []byte(key), []byte(key+OpaquePrefix))
	}
	return s.rewrite(encoded)
}

// refuse returns two nils, unless the habits turn the request down.
func (s *Server) refuse(request Request, habits Habits) (*http.Response, error) {
	switch verb := request.Verb(); {
	case habits.NoWatch && (verb == Watch || verb == StreamedList):
		return Failure(apierrors.NewMethodNotSupported(gardenv1.Resource("cacti"), "watch")), nil
	case verb == StreamedList && (habits.NoStreamedLists || habits.NoVersions):
		return Failure(apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "",
			field.ErrorList{field.Forbidden(field.NewPath("sendInitialEvents"), "the WatchList feature is off")})), nil
	case verb == StreamedList && habits.StreamedListsFail:
		return Reply(http.StatusOK, "application/json", ErrorEvent(apierrors.NewInternalError(errors.New("the storage cannot report its progress")))), nil
	case verb != Watch && habits.ChecksVersions:
		return s.awaitVersion(request)
	default:
		return nil, nil
	}
}

// awaitVersion returns two nils once the server has reached the request's version.
func (s *Server) awaitVersion(request Request) (*http.Response, error) {
	wanted, patience := request.version(), time.After(versionPatience)
	for {
		s.mu.Lock()
		version, changed := s.version, s.changed
		s.mu.Unlock()
		if version >= wanted {
			return nil, nil
		}
		select {
		case <-changed:
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-patience:
			err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", wanted, version), 1)
			err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
			if request.Verb() == StreamedList {
				return Reply(http.StatusOK, "application/json", ErrorEvent(err)), nil
			}
			response := Failure(err)
			response.Header.Set("Retry-After", "1")
			return response, nil
		}
	}
}

// deliver applies the habits that concern a reply on its way.
func (h Habits) deliver(request Request, response *http.Response) (*http.Response, error) {
	switch w, isWatch := response.Body.(*stream); {
	case isWatch && h.HoldsHeaders:
		if err := w.await(); err != nil && !errors.Is(err, io.EOF) {
			_ = w.Close() // It cannot fail.
			return nil, err
		}
	case !isWatch && h.RequestTimeout > 0:
		response.Body = timedBody{response.Body, request.Context(), time.Now().Add(h.RequestTimeout)}
	}
	return response, nil
}

// timedBody is a body that breaks off at a deadline.
type timedBody struct {
	io.ReadCloser
	ctx      context.Context
	deadline time.Time
}

func (b timedBody) Read(p []byte) (int, error) {
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	if time.Now().After(b.deadline) {
		return 0, io.ErrUnexpectedEOF
	}
	return b.ReadCloser.Read(p)
}
