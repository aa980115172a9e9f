package retry

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Reason is why a request failed, as an operator sees it: each has another cure. A [Fault] groups
// errors by what the loop does next instead.
type Reason int

// The reasons. Their names are the values of a metric's label, so they must not change.
const (
	// ReasonUnreachable is no answer, a broken connection, or a proxy's word that the server is away.
	ReasonUnreachable Reason = iota
	// ReasonThrottled is a 429.
	ReasonThrottled
	// ReasonServerError is a 5xx.
	ReasonServerError
	// ReasonUnauthorized is a 401, a certificate that either side refuses, or a credential plugin that fails.
	ReasonUnauthorized
	// ReasonForbidden is a 403.
	ReasonForbidden
	// ReasonNotFound is a 404.
	ReasonNotFound
	// ReasonBadObject is an object that cannot be decoded, transformed or indexed.
	ReasonBadObject
	// ReasonOutOfSync is a watch that cannot go on from the cache's version.
	ReasonOutOfSync
	// ReasonOther is any other failure.
	ReasonOther

	// Reasons is how many there are.
	Reasons
)

func (r Reason) String() string {
	return [Reasons]string{
		"unreachable", "throttled", "server_error", "unauthorized", "forbidden", "not_found", "bad_object", "out_of_sync", "other",
	}[r]
}

// IsOutage reports whether the trouble is the server's or the network's, so that the client can only wait.
func (r Reason) IsOutage() bool {
	return r == ReasonUnreachable || r == ReasonThrottled || r == ReasonServerError
}

// ReasonFor returns the reason for the error of an attempt that has failed.
func ReasonFor(err error) Reason {
	var status apierrors.APIStatus
	switch why := Classify(err); {
	case why == BadObject:
		return ReasonBadObject
	case why == Expired, why == Ahead, why == Gap:
		return ReasonOutOfSync
	case apierrors.IsUnauthorized(err), lacksCredentials(err):
		return ReasonUnauthorized
	case why == Unreachable, why == Ended, errors.Is(err, ErrListCut), errors.Is(err, ErrListUnanswered):
		return ReasonUnreachable
	case why == Missing, errors.Is(err, ErrClusterScoped):
		return ReasonNotFound
	case apierrors.IsForbidden(err):
		return ReasonForbidden
	case apierrors.IsTooManyRequests(err):
		return ReasonThrottled
	case errors.As(err, &status) && status.Status().Code >= http.StatusInternalServerError:
		return ReasonServerError
	default:
		return ReasonOther
	}
}

// lacksCredentials reports whether a request got no answer because of a certificate or a credential plugin.
func lacksCredentials(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	// Neither a TLS alert nor client-go's error for a plugin has an exported type.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return strings.Contains(alert.Err.Error(), "certificate")
	}
	request, ok := errors.AsType[*url.Error](err)
	return ok && strings.HasPrefix(request.Err.Error(), "getting credentials: ")
}
