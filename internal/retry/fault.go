package retry

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// ErrClusterScoped is in the error of a source that was given a namespace for a resource
// that has none, which only discovery could tell.
var ErrClusterScoped = errors.New("the resource is cluster-scoped")

// These are the errors that the loop and its sources make themselves. [Classify] knows each.
var (
	ErrConnectionLost  = errors.New("connection lost")
	ErrBadObject       = errors.New("unusable object")
	ErrListCut         = errors.New("the list broke off")
	ErrListStalled     = errors.New("the streamed list went quiet before its closing bookmark")
	ErrListUnanswered  = errors.New("the server did not answer a streamed list in time")
	ErrOverdue         = errors.New("the server kept the watch open past its timeout")
	ErrUnanswered      = errors.New("the server did not answer in time")
	ErrSilent          = errors.New("the watch went silent, with no bookmark")
	ErrRestored        = errors.New("the server has gone back, as after a restore of etcd")
	ErrUnverified      = errors.New("the cache cannot be shown to match the server")
	ErrNotResumed      = errors.New("the server began the watch with what exists, and not from the version")
	ErrUnreadableError = errors.New("the watch sent an error that cannot be read")
	ErrRelistWanted    = errors.New("a waiter needs a new list")
)

// RestoredError returns the error for a server whose latest version is before one that it had sent.
func RestoredError(latest, sent string) error {
	return fmt.Errorf("%w: it is at version %s, and had sent %s", ErrRestored, latest, sent)
}

// Fault is why an attempt ended, reduced to what the plan cares about.
type Fault int

// The kinds of fault.
const (
	// Ended: the stream ran out with no error.
	Ended Fault = iota
	// Interrupted: we closed the watch to make a list for WaitForFresh.
	Interrupted
	// Unreachable: there was no answer, or the connection broke.
	Unreachable
	// Busy: the server or a proxy cannot serve anyone now. Our version is still good.
	Busy
	// Expired: the server no longer has our version.
	Expired
	// Ahead: the server has not reached our version.
	Ahead
	// BadObject: an object cannot be decoded or transformed. A resumed watch would
	// meet it again, even once it has been repaired.
	BadObject
	// Gap: the watch cannot be trusted to bring, or to have brought, every change.
	Gap
	// Stalled: a streamed list never finished.
	Stalled
	// Missing: the server does not have the resource.
	Missing
	// Rejected: any other error.
	Rejected
)

// Classify returns the kind of an error.
func Classify(err error) Fault {
	var status apierrors.APIStatus
	var network net.Error
	switch {
	case errors.Is(err, ErrBadObject):
		return BadObject
	case errors.Is(err, ErrRelistWanted):
		return Interrupted
	case errors.Is(err, ErrListStalled), errors.Is(err, ErrListUnanswered):
		return Stalled
	case errors.Is(err, ErrNotResumed), errors.Is(err, ErrUnverified), errors.Is(err, ErrUnreadableError):
		return Gap
	case errors.Is(err, ErrRestored):
		return Ahead
	case errors.Is(err, ErrListCut):
		// The server was reached and did the work, so trying often would load it.
		return Busy
	case errors.As(err, &status):
		return classifyStatus(err, status.Status())
	case errors.Is(err, ErrConnectionLost), errors.Is(err, ErrOverdue), errors.Is(err, ErrUnanswered),
		errors.Is(err, ErrSilent), errors.As(err, &network),
		brokenConnection(err), utilnet.IsConnectionRefused(err):
		return Unreachable
	case errors.Is(err, io.EOF):
		return Ended
	default:
		return Rejected
	}
}

func classifyStatus(err error, status metav1.Status) Fault {
	switch {
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
		return Expired
	case apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge),
		apierrors.IsTimeout(err) && strings.Contains(status.Message, "Too large resource version"):
		return Ahead
	}
	if fromProxy(err) {
		return Unreachable
	}
	switch status.Code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Busy
	case http.StatusNotFound:
		return Missing
	default:
		return Rejected
	}
}

// fromProxy reports whether an error is a proxy's own word that it cannot reach the server. The
// server's errors come with a Status, and one that asks for a delay is obeyed.
func fromProxy(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || !apierrors.IsUnexpectedServerError(err) || asksForDelay(err) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusBadGateway || code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout
}

// asksForDelay reports whether a reply came with a Retry-After.
func asksForDelay(err error) bool {
	_, ok := apierrors.SuggestsClientDelay(err)
	return ok
}

// brokenConnection reports whether a connection died under a request. A bare
// io.EOF is not that: it is how a stream ends.
func brokenConnection(err error) bool {
	return err != io.EOF && //nolint:errorlint // Only the bare value is meant.
		(errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) ||
			utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err))
}

// Error is a failed list or watch. Package reflector exports it, so it must not change.
type Error struct {
	// Verb is "list" or "watch".
	Verb string
	// Resource names the collection.
	Resource string
	Err      error
}

func (e *Error) Error() string { return fmt.Sprintf("failed to %s %s: %v", e.Verb, e.Resource, e.Err) }

func (e *Error) Unwrap() error { return e.Err }
