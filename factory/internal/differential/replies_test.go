package differential

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// origin is where a reply comes from.
type origin int

const (
	fromServer      origin = iota // the server does the work
	fromServerError               // the server turns the request down
	fromNetwork                   // the server never hears of it
)

// reply is a way to answer requests. The zero value leaves them to the server.
type reply struct {
	name   string
	from   origin
	answer func(*world, apitest.Request) (*http.Response, error)
}

// GoString is how rapid prints what it drew.
func (r reply) GoString() string { return r.name }

func (r reply) send(w *world, request apitest.Request) (*http.Response, error) {
	if r.answer == nil {
		return w.server.RoundTrip(request.Request)
	}
	return r.answer(w, request)
}

// fault is the reply to each kind of request.
type fault struct{ lists, streamedLists, watches reply }

func everything(r reply) fault { return fault{r, r, r} }

func (f fault) replyTo(request apitest.Request) reply {
	switch request.Verb() {
	case apitest.Watch:
		return f.watches
	case apitest.StreamedList:
		return f.streamedLists
	default:
		return f.lists
	}
}

var (
	connectionRefused = networkError("connect", syscall.ECONNREFUSED)
	noRoute           = networkError("connect", syscall.EHOSTUNREACH)

	unauthorized = apierrors.NewUnauthorized("the token has expired")
	forbidden    = apierrors.NewForbidden(gardenv1.Resource("cacti"), "", errors.New("no role"))
	gone         = apierrors.NewResourceExpired("too old resource version")
	tooMany      = apierrors.NewTooManyRequests("too many requests", 0)
	comeBackSoon = apierrors.NewTooManyRequests("too many requests", 1)
	internal     = apierrors.NewInternalError(errors.New("etcd has no leader"))
	unavailable  = apierrors.NewServiceUnavailable("shutting down")
	timedOut     = apierrors.NewTimeoutError("the request timed out", 0)

	goneWithNoKind = []byte(`{"type":"ERROR","object":{"metadata":{},"status":"Failure","reason":"Expired","code":410}}` + "\n")
)

func networkError(call string, errno syscall.Errno) reply {
	return reply{errno.Error(), fromNetwork, func(*world, apitest.Request) (*http.Response, error) {
		return nil, &net.OpError{Op: call, Net: "tcp", Err: os.NewSyscallError(call, errno)}
	}}
}

// proxyError is a proxy's own page, with no Status in it.
func proxyError(code int) reply {
	return reply{fmt.Sprint("a proxy's ", code), fromNetwork, func(*world, apitest.Request) (*http.Response, error) {
		return apitest.Reply(code, "text/html", []byte("<h1>"+http.StatusText(code)+"</h1>")), nil
	}}
}

func status(err *apierrors.StatusError) reply {
	name := fmt.Sprint(err.Status().Code)
	seconds, delays := apierrors.SuggestsClientDelay(err)
	if delays {
		name += " with Retry-After"
	}
	return reply{name, fromServerError, func(*world, apitest.Request) (*http.Response, error) {
		response := apitest.Failure(err)
		if delays {
			response.Header.Set("Retry-After", strconv.Itoa(seconds))
		}
		return response, nil
	}}
}

// frames accepts a watch, sends it these bytes and ends it.
func frames(name string, body []byte) reply {
	return reply{name, fromServerError, func(*world, apitest.Request) (*http.Response, error) {
		return apitest.Reply(http.StatusOK, "application/json", body), nil
	}}
}

func errorEvent(err *apierrors.StatusError) reply {
	return frames(fmt.Sprint("an event with ", err.Status().Code), apitest.ErrorEvent(err))
}

// oneEventThenGone lets a watch or a streamed list run up to a new update, and then expires it.
var oneEventThenGone = reply{"one event, then 410", fromServer, func(w *world, request apitest.Request) (*http.Response, error) {
	response, err := w.server.RoundTrip(request.Request)
	if err != nil || response.StatusCode != http.StatusOK || (request.Verb() == apitest.StreamedList && w.habits.StreamedListsFail) {
		return response, err
	}
	w.put(request.Namespace() + "/" + updatedName)
	var body []byte
	for lines := bufio.NewReader(response.Body); !bytes.Contains(body, []byte(`"MODIFIED"`)) && err == nil; {
		var line []byte
		line, err = lines.ReadBytes('\n')
		body = append(body, line...)
	}
	err = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(append(body, apitest.ErrorEvent(gone)...)))
	return response, err
}}
