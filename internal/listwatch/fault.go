package listwatch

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

var (
	errConnectionLost  = errors.New("connection lost")
	errBadObject       = errors.New("unusable object")
	errListCut         = errors.New("the list broke off")
	errListStalled     = errors.New("the streamed list went quiet before its closing bookmark")
	errListUnanswered  = errors.New("the server did not answer a streamed list in time")
	errOverdue         = errors.New("the server kept the watch open past its timeout")
	errUnanswered      = errors.New("the server did not answer in time")
	errSilent          = errors.New("the watch went silent, with no bookmark")
	errRestored        = errors.New("the server has gone back, as after a restore of etcd")
	errUnverified      = errors.New("the cache cannot be shown to match the server")
	errSamePage        = errors.New("the server sent the same page again")
	errUnreadableError = errors.New("the watch sent an error that cannot be read")
	errRelistWanted    = errors.New("a waiter needs a new list")
)

func restored(latest, sent string) error {
	return fmt.Errorf("%w: it is at version %s, and had sent %s", errRestored, latest, sent)
}

// fault is why an attempt ended, reduced to what the plan cares about.
type fault int

const (
	// ended: the stream ran out with no error.
	ended fault = iota
	// interrupted: we closed the watch to make a list for WaitForFresh.
	interrupted
	// unreachable: there was no answer, or the connection broke.
	unreachable
	// busy: the server or a proxy cannot serve anyone now. Our version is still good.
	busy
	// expired: the server no longer has our version.
	expired
	// ahead: the server has not reached our version.
	ahead
	// badObject: an object cannot be decoded or transformed. A resumed watch would
	// meet it again, even once it has been repaired.
	badObject
	// gap: the watch cannot be trusted to bring, or to have brought, every change.
	gap
	// stalled: a streamed list never finished.
	stalled
	// missing: the server does not have the resource.
	missing
	// rejected: any other error.
	rejected
)

func classify(err error) fault {
	var status apierrors.APIStatus
	var network net.Error
	switch {
	case errors.Is(err, errBadObject):
		return badObject
	case errors.Is(err, errRelistWanted):
		return interrupted
	case errors.Is(err, errListStalled), errors.Is(err, errListUnanswered):
		return stalled
	case errors.Is(err, errNotResumed), errors.Is(err, errUnverified), errors.Is(err, errUnreadableError):
		return gap
	case errors.Is(err, errRestored):
		return ahead
	case errors.Is(err, errListCut):
		// The server was reached and did the work, so trying often would load it.
		return busy
	case errors.As(err, &status):
		return classifyStatus(err, status.Status())
	case errors.Is(err, errConnectionLost), errors.Is(err, errOverdue), errors.Is(err, errUnanswered),
		errors.Is(err, errSilent), errors.As(err, &network),
		brokenConnection(err), utilnet.IsConnectionRefused(err):
		return unreachable
	case errors.Is(err, io.EOF):
		return ended
	default:
		return rejected
	}
}

func classifyStatus(err error, status metav1.Status) fault {
	switch {
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
		return expired
	case apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge),
		apierrors.IsTimeout(err) && strings.Contains(status.Message, "Too large resource version"):
		return ahead
	}
	if fromProxy(err) {
		return unreachable
	}
	switch status.Code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return busy
	case http.StatusNotFound:
		return missing
	default:
		return rejected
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
