package retry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestReasons(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	sending := func(err error) error { return &url.Error{Op: "Get", URL: "https://example.invalid", Err: err} }
	withNoStatus := func(code, retryAfter int) error {
		return apierrors.NewGenericServerResponse(code, "get", pods, "", "", retryAfter, true)
	}
	for want, errs := range map[string][]error{
		"unreachable": {
			sending(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}), ErrConnectionLost, ErrSilent, ErrListCut, ErrListUnanswered,
			io.EOF, withNoStatus(502, 0), sending(&net.OpError{Op: "remote error", Err: tls.AlertError(80)}),
		},
		"throttled":    {apierrors.NewTooManyRequests("busy", 1), withNoStatus(429, 1)},
		"server_error": {apierrors.NewInternalError(io.ErrClosedPipe), apierrors.NewServiceUnavailable("starting"), withNoStatus(503, 2)},
		"unauthorized": {
			apierrors.NewUnauthorized(""), sending(&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}),
			sending(&net.OpError{Op: "remote error", Err: tls.AlertError(45)}), sending(errors.New("getting credentials: exec: exit code 1")),
		},
		"forbidden":   {apierrors.NewForbidden(pods, "", errors.New("no role"))},
		"not_found":   {apierrors.NewNotFound(pods, ""), ErrClusterScoped},
		"bad_object":  {fmt.Errorf("%w: %w", ErrBadObject, io.ErrUnexpectedEOF)},
		"out_of_sync": {apierrors.NewResourceExpired("too old"), RestoredError("1", "2"), ErrUnverified},
		"other":       {apierrors.NewBadRequest("bad selector"), ErrListStalled, errors.New("the program's own")},
	} {
		for _, err := range errs {
			if got := ReasonFor(&Error{Verb: "list", Err: err}); got.String() != want {
				t.Errorf("%v is %v, want %s", err, got, want)
			}
		}
	}
}
