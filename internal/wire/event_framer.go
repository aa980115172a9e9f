package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
)

// eventFramer splits a watch reply into the type and the object's bytes of each event. It has a method for each format.
type eventFramer struct {
	in        reader
	envelopes runtime.Decoder
}

// eventTypeNamed returns "" for an unknown name.
func eventTypeNamed(name []byte) watch.EventType {
	for _, known := range [...]watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark, watch.Error} {
		if string(name) == string(known) {
			return known
		}
	}
	return ""
}

func (f *eventFramer) nextJSON() (watch.EventType, []byte, error) {
	in := &f.in
	in.release()
	if _, err := in.peek(); in.atEnd() {
		return "", nil, io.EOF
	} else if err != nil {
		return "", nil, err
	}
	var (
		eventType           watch.EventType
		members, start, end int
	)
	err := in.sequence('{', '}', func() error {
		members++
		keyStart, keyEnd, err := in.key()
		if err != nil {
			return err
		}
		value, err := in.value()
		if err != nil {
			return err
		}
		switch key := in.window[keyStart:keyEnd]; {
		case string(key) == `"type"` && value[0] == '"':
			eventType = eventTypeNamed(value[1 : len(value)-1])
		case string(key) == `"object"` && value[0] == '{':
			start, end = in.pos-len(value), in.pos
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrTooLarge):
		return "", nil, tooLarge(identifyJSON(jsonMember(in.window, "object")))
	case err != nil:
		return "", nil, err
	case members == 2 && eventType != "" && end > 0:
		return eventType, in.window[start:end], nil
	default:
		return f.unwrapStock(in.window[:in.pos])
	}
}

func (f *eventFramer) nextProto() (watch.EventType, []byte, error) {
	in := &f.in
	in.release()
	if err := in.need(4); in.atEnd() {
		return "", nil, io.EOF
	} else if err != nil {
		return "", nil, err
	}
	size := binary.BigEndian.Uint32(in.window)
	in.pos = 4
	envelope, err := in.protoBytes(uint64(size))
	if errors.Is(err, ErrTooLarge) {
		// Any four letters read as a huge length.
		if eventTypeNamed(protoField(envelope, 1)) == "" {
			return "", nil, errNotEvent
		}
		object := bytes.TrimPrefix(protoField(protoField(envelope, 2), 1), protoMagic)
		return "", nil, tooLarge(identifyProto(protoField(object, 2)))
	} else if err != nil {
		return "", nil, err
	}
	name, rest, _ := cutProtoField(envelope, 1)
	extension, rest, _ := cutProtoField(rest, 2)
	object, extra, ok := cutProtoField(extension, 1)
	if eventType := eventTypeNamed(name); ok && eventType != "" && len(rest)+len(extra) == 0 {
		return eventType, object, nil
	}
	return f.unwrapStock(envelope)
}

var errNotEvent = malformed("it holds something other than a watch event")

// unwrapStock leaves an unusual envelope to client-go.
func (f *eventFramer) unwrapStock(envelope []byte) (watch.EventType, []byte, error) {
	var event metav1.WatchEvent
	if decoded, _, err := f.envelopes.Decode(envelope, nil, &event); err != nil || decoded != &event {
		return "", nil, errNotEvent
	}
	return checkEvent(&event)
}

func checkEvent(event *metav1.WatchEvent) (watch.EventType, []byte, error) {
	eventType := eventTypeNamed([]byte(event.Type))
	if eventType == "" || len(event.Object.Raw) == 0 {
		return "", nil, errNotEvent
	}
	return eventType, event.Object.Raw, nil
}

func (f *eventFramer) nextStock(source *boundedBody, events streaming.Decoder) (watch.EventType, []byte, error) {
	source.left = f.in.limit
	var event metav1.WatchEvent
	decoded, _, err := events.Decode(nil, &event)
	switch {
	case err == nil && decoded == &event:
		return checkEvent(&event)
	case err == io.EOF: //nolint:errorlint // Only io.EOF itself is a clean end.
		return "", nil, io.EOF
	case source.left <= 0, errors.Is(err, streaming.ErrObjectTooLarge):
		return "", nil, tooLarge(ObjectError{})
	case errors.Is(err, io.ErrUnexpectedEOF), err != nil && errors.Is(err, source.err):
		return "", nil, truncated(err)
	default:
		return "", nil, errNotEvent
	}
}

// boundedBody limits what a framer of the codecs may buffer, and tells its
// errors from those of the connection.
type boundedBody struct {
	source io.Reader
	left   int
	err    error
}

func (b *boundedBody) Read(p []byte) (n int, err error) {
	if b.left <= 0 {
		return 0, ErrTooLarge
	}
	n, b.err = b.source.Read(p)
	b.left -= n
	return n, b.err
}
