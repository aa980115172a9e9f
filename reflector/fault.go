package reflector

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

var (
	errConnectionLost = errors.New("connection lost")
	errBadObject      = errors.New("unusable object")
	errListStalled    = errors.New("the streamed list went quiet before its closing bookmark")
	errOverdue        = errors.New("the server kept the watch open past its timeout")
	errRelistWanted   = errors.New("a waiter needs a new list")
)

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
	// stalled: a streamed list never finished.
	stalled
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
	case errors.Is(err, errListStalled):
		return stalled
	case errors.As(err, &status):
		return classifyStatus(err, status.Status())
	case errors.Is(err, errConnectionLost), errors.Is(err, errOverdue), errors.As(err, &network),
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
	switch status.Code {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return busy
	default:
		return rejected
	}
}

// brokenConnection reports whether a connection died under a request. A bare
// io.EOF is not that: it is how a stream ends.
func brokenConnection(err error) bool {
	return err != io.EOF && //nolint:errorlint // Only the bare value is meant.
		(errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) ||
			utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err))
}
