package leader

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// refusals times an unbroken series of requests that fail because of credentials or
// certificates. A process that loaded those once would go on failing until it is restarted.
type refusals struct {
	limit time.Duration
	// since is when the series began, and zero if the last request was not refused.
	since time.Time
	// alerted says that the latest refusal in the series was a TLS alert.
	alerted bool
	// tooLong gets an error when a series has lasted for limit.
	tooLong chan error
}

func newRefusals(limit time.Duration) *refusals {
	return &refusals{limit: limit, tooLong: make(chan error, 1)}
}

// note takes the result of a request. On a nil receiver it does nothing.
func (r *refusals) note(err error) {
	if r == nil || r.alerted && mayHideAlert(err) {
		return
	}
	r.alerted = refusedOurCertificate(err)
	switch {
	case !isRefusal(err):
		r.since = time.Time{}
	case r.since.IsZero():
		r.since = time.Now()
	case time.Since(r.since) >= r.limit:
		select {
		case r.tooLong <- fmt.Errorf("for %v every request has failed on credentials or certificates, which a restart may load anew: %w", r.limit, err):
		default:
		}
	}
}

func isRefusal(err error) bool {
	return apierrors.IsUnauthorized(err) || refusedOurCertificate(err) || refusedTheirCertificate(err)
}

// certificateAlerts are the TLS alerts about a certificate, from RFC 8446.
var certificateAlerts = []tls.AlertError{
	42,  // bad_certificate
	43,  // unsupported_certificate
	44,  // certificate_revoked
	45,  // certificate_expired
	46,  // certificate_unknown
	48,  // unknown_ca
	116, // certificate_required
}

func refusedOurCertificate(err error) bool {
	// crypto/tls gives a peer's alert an unexported type, which prints as an AlertError does.
	remote, ok := errors.AsType[*net.OpError](err)
	return ok && remote.Op == "remote error" && slices.ContainsFunc(certificateAlerts, func(alert tls.AlertError) bool {
		return remote.Err.Error() == alert.Error()
	})
}

// mayHideAlert reports whether a connection ended with no reason given. In TLS 1.3 the alert
// comes after the client's handshake is over, and HTTP/2 often reports one of these instead.
// net/http does not export the last.
func mayHideAlert(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) ||
		err != nil && strings.Contains(err.Error(), "http2: client conn could not be established")
}

// refusedTheirCertificate also knows x509's errors, which a custom verifier returns bare.
func refusedTheirCertificate(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(x509.UnknownAuthorityError)) ||
		errors.As(err, new(x509.CertificateInvalidError)) || errors.As(err, new(x509.HostnameError))
}
