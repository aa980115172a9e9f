package reflector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
)

func parseContentType(header string) (mediaType string, parameters map[string]string, err error) {
	mediaType, parameters, err = mime.ParseMediaType(cmp.Or(header, runtime.ContentTypeJSON))
	if err != nil {
		return "", nil, fmt.Errorf("reply with Content-Type %q: %w", header, err)
	}
	return mediaType, parameters, nil
}

// decodeList is stricter than Result.Into, which takes a reply of another kind
// for an empty list. To a cache, that would mean that everything was deleted.
func decodeList(result rest.Result, codecs runtime.ClientNegotiator, into runtime.Object) (runtime.Object, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	var header string
	body, err := result.ContentType(&header).Raw()
	if err != nil {
		return nil, err
	}
	mediaType, parameters, err := parseContentType(header)
	if err != nil {
		return nil, err
	}
	decoder, err := codecs.Decoder(mediaType, parameters)
	if err != nil {
		return nil, fmt.Errorf("unreadable reply: %w", err)
	}
	list, _, err := decoder.Decode(body, nil, into)
	if err != nil {
		return nil, fmt.Errorf("decode %T: %w", into, err)
	}
	if status, ok := list.(*metav1.Status); ok && status.Status != metav1.StatusSuccess {
		return nil, apierrors.FromObject(status)
	}
	if list != into {
		return nil, fmt.Errorf("the reply is a %T, not a %T", list, into)
	}
	if listMeta, err := meta.ListAccessor(list); err == nil && listMeta.GetResourceVersion() == "" && meta.LenList(list) == 0 {
		// Any JSON object decodes to this much. It counts if it names its kind.
		if _, _, err := decoder.Decode(body, nil, nil); err != nil {
			return nil, fmt.Errorf("the reply has no items and no resourceVersion, and is not a %T", into)
		}
	}
	return list, nil
}

// wireStream decodes a watch reply on the goroutine that reads it.
type wireStream struct {
	body    *recordingBody
	decoder *restwatch.Decoder
}

// newWireStream takes over body.
func newWireStream(body io.ReadCloser, contentType string, codecs runtime.ClientNegotiator) (_ stream, err error) {
	defer func() {
		if err != nil {
			_ = body.Close() // Nothing was read, so there is nothing to lose.
		}
	}()
	mediaType, parameters, err := parseContentType(contentType)
	if err != nil {
		return nil, err
	}
	objects, envelopes, framer, err := codecs.StreamDecoder(mediaType, parameters)
	if err != nil {
		return nil, fmt.Errorf("unreadable reply: %w", err)
	}
	recording := &recordingBody{ReadCloser: body}
	frames := streaming.NewDecoder(framer.NewFrameReader(recording), envelopes)
	return &wireStream{body: recording, decoder: restwatch.NewDecoder(frames, objects)}, nil
}

func (s *wireStream) next() (watch.Event, error) {
	eventType, object, err := s.decoder.Decode()
	switch {
	case err == nil:
		return watch.Event{Type: eventType, Object: object}, nil
	case errors.Is(err, io.EOF):
		return watch.Event{}, io.EOF
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, s.body.failure):
		return watch.Event{}, fmt.Errorf("%w: %w", errConnectionLost, err)
	default:
		return watch.Event{}, fmt.Errorf("%w: %w", errBadObject, err)
	}
}

func (s *wireStream) close() { s.decoder.Close() }

// recordingBody lets the stream tell a broken connection, after which it can
// resume, from bytes that it would fail on again.
type recordingBody struct {
	io.ReadCloser
	failure error
}

func (b *recordingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.failure = err
	}
	return n, err
}
