package source

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// net/http asks for gzip and unzips the reply by itself, unless the request has an Accept-Encoding.
// So to use a faster library we set that header, but only where nobody can tell the difference.

// roundTripUnzipping gives what transport would, and unzips the reply itself if it may.
func roundTripUnzipping(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	if wire.WantsStockDecoders() || request.Header.Get("Accept-Encoding") != "" || !unzipsUnobserved(transport) {
		return transport.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Accept-Encoding", "gzip")
	response, err := transport.RoundTrip(request)
	if err == nil && response.Body != nil && strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		response.Header.Del("Content-Encoding")
		response.Header.Del("Content-Length")
		response.ContentLength, response.Uncompressed = -1, true
		response.Body = &gzipBody{ReadCloser: response.Body}
	}
	return response, err
}

// blindPackages have transport wrappers that neither read a reply's body nor care about its encoding.
var blindPackages = []string{
	"k8s.io/client-go/transport",
	"k8s.io/client-go/plugin/pkg/client/auth/exec",
	"k8s.io/client-go/plugin/pkg/client/auth/oidc",
	"github.com/safeinformer/safeinformer/factory/controllerruntime",
	"github.com/safeinformer/safeinformer/factory/leader",
}

// unzipsUnobserved reports whether transport would ask for gzip, and has no wrapper of the
// program's, which might read the reply or set the header itself.
func unzipsUnobserved(transport http.RoundTripper) bool {
	for {
		if base, ok := transport.(*http.Transport); ok {
			return base != nil && !base.DisableCompression
		}
		wrapper, ok := transport.(utilnet.RoundTripperWrapper)
		if !ok {
			return false
		}
		t := reflect.TypeOf(wrapper)
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if !slices.Contains(blindPackages, t.PkgPath()) {
			return false
		}
		transport = wrapper.WrappedRoundTripper()
	}
}

// gzipBody unzips a reply. kube-apiserver sends a watch as one gzip member for each burst of events.
// While it waits for the next member, a body has no unzipper. So an idle watch holds neither those
// 80 kB, nor the bytes of old objects in them. Close may be called during a Read.
type gzipBody struct {
	io.ReadCloser
	// unzipper is nil between bursts.
	unzipper *unzipper
	inMember bool
	// first receives the byte that ends a wait.
	first [1]byte
	err   error
}

type unzipper struct {
	zipped *bufio.Reader
	member gzip.Reader
	made   time.Time
}

// unzipperLife is how long an unzipper is reused. Its window may have a Secret that was deleted since.
const unzipperLife = 10 * time.Second

// idleUnzippers is emptied by the garbage collector.
var idleUnzippers = sync.Pool{New: func() any {
	return &unzipper{zipped: bufio.NewReaderSize(nil, 32<<10), made: time.Now()}
}}

func (b *gzipBody) Read(into []byte) (n int, _ error) {
	for n == 0 && len(into) > 0 && b.err == nil {
		if !b.inMember {
			b.inMember, b.err = true, b.beginMember()
		} else if n, b.err = b.unzipper.member.Read(into); b.err == io.EOF { //nolint:errorlint // Only io.EOF itself ends a member.
			b.endMember()
		}
	}
	return n, b.err
}

// beginMember waits for the next member, and returns io.EOF if the reply has no more.
func (b *gzipBody) beginMember() error {
	if b.unzipper == nil {
		if _, err := io.ReadFull(b.ReadCloser, b.first[:]); err != nil {
			return err
		}
		b.unzipper = idleUnzippers.Get().(*unzipper)
		b.unzipper.zipped.Reset(io.MultiReader(bytes.NewReader(b.first[:]), b.ReadCloser))
	}
	err := b.unzipper.member.Reset(b.unzipper.zipped)
	b.unzipper.member.Multistream(false)
	if err == io.EOF { //nolint:errorlint // As in Read.
		return io.ErrUnexpectedEOF
	}
	return err
}

func (b *gzipBody) endMember() {
	b.inMember, b.err = false, nil
	if b.unzipper.zipped.Buffered() > 0 {
		return
	}
	if time.Since(b.unzipper.made).Abs() < unzipperLife {
		b.unzipper.zipped.Reset(nil)
		idleUnzippers.Put(b.unzipper)
	}
	b.unzipper = nil
}
