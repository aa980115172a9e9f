package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/metrics"
)

// maxErrorBytes is how much of an error reply is read.
const maxErrorBytes = 1 << 20

// exchange is one request whose reply is read as it arrives. It stands between
// the request and the transport, for the headers that Request.Stream drops.
type exchange struct {
	request *rest.Request
	next    http.RoundTripper
	header  http.Header
}

// through returns a copy of client that sends by way of e.
func (e *exchange) through(client *http.Client) *http.Client {
	copied := *cmp.Or(client, http.DefaultClient)
	e.next, copied.Transport = cmp.Or(copied.Transport, http.DefaultTransport), e
	return &copied
}

func (e *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := roundTripUnzipping(e.next, request)
	if err != nil || response == nil {
		return response, err
	}
	e.header = response.Header
	if response.StatusCode >= http.StatusMultipleChoices && response.Body != nil {
		body := io.LimitReader(response.Body, maxErrorBytes)
		if !strings.HasPrefix(e.contentType(), "application/") {
			// client-go would quote it, and a proxy's error page may echo credentials.
			body = strings.NewReader(fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode)))
		}
		response.Body = struct {
			io.Reader
			io.Closer
		}{body, response.Body}
	}
	return response, nil
}

func (e *exchange) contentType() string { return e.header.Get("Content-Type") }

// open sends the request and returns the body of a successful reply.
func (e *exchange) open(ctx context.Context) (io.ReadCloser, error) {
	if ctx.Value(unthrottledKey{}) != nil {
		e.request.Throttle(nil)
	}
	body, err := e.request.Stream(ctx)
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if seconds := retryAfter(e.header.Get("Retry-After")); seconds > 0 {
			details := cmp.Or(failure.ErrStatus.Details, &metav1.StatusDetails{})
			details.RetryAfterSeconds = max(details.RetryAfterSeconds, seconds)
			failure.ErrStatus.Details = details
		}
	}
	return body, err
}

// retryAfter reads either form of the header, and returns 0 for anything else.
func retryAfter(header string) int32 {
	seconds, err := strconv.ParseInt(header, 10, 32)
	if err != nil {
		seconds = 0
		if date, err := http.ParseTime(header); err == nil {
			seconds = int64(min(math.Ceil(time.Until(date).Seconds()), math.MaxInt32))
		}
	}
	return int32(max(seconds, 0))
}

// read sends the request and passes the body to consume. It records the metrics
// that Request.Do records and Request.Stream does not.
func (e *exchange) read(ctx context.Context, template url.URL, consume func(io.Reader) error) error {
	defer func(began time.Time) {
		metrics.RequestLatency.Observe(ctx, http.MethodGet, template, time.Since(began))
	}(time.Now())
	body, err := e.open(ctx)
	if err != nil {
		return err
	}
	defer body.Close() //nolint:errcheck // We want nothing more from it.

	counted := &io.LimitedReader{R: body, N: math.MaxInt64}
	err = consume(counted)
	metrics.RequestSize.Observe(ctx, http.MethodGet, template.Host, 0)
	metrics.ResponseSize.Observe(ctx, http.MethodGet, template.Host, float64(math.MaxInt64-counted.N))
	return err
}
