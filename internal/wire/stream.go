package wire

import (
	"io"

	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
)

// Stream reads a watch reply, on the goroutine that calls it.
type Stream struct {
	objects *objectDecoder
	framer  eventFramer
	next    func() (watch.EventType, []byte, error)
	err     error
}

// Stream starts on a watch reply. It reads nothing yet, and never closes body.
func (d *Decoder) Stream(body io.Reader, contentType string) (*Stream, error) {
	o, err := d.newObjectDecoder(contentType)
	if err != nil {
		return nil, err
	}
	_, envelopes, framer, err := d.codecs.StreamDecoder(o.mediaType, o.parameters)
	if err != nil {
		return nil, unreadable(contentType)
	}
	body = watchBody{body, d.options.Table}
	s := &Stream{objects: o, framer: eventFramer{reader{source: body, limit: d.limit}, envelopes}}
	switch o.format {
	case formatJSON:
		s.next = s.framer.nextJSON
	case formatProtobuf:
		s.next = s.framer.nextProto
	default:
		source := &boundedBody{source: body}
		events := streaming.NewDecoder(framer.NewFrameReader(io.NopCloser(source)), envelopes)
		s.next = func() (watch.EventType, []byte, error) { return s.framer.nextStock(source, events) }
	}
	return s, nil
}

// Next waits for an event. The error is io.EOF itself if the reply ended between
// events, and otherwise ErrTruncated, ErrMalformed or ErrTooLarge. It is final.
func (s *Stream) Next() (watch.EventType, Frame, error) {
	if s.err != nil {
		return "", Frame{}, s.err
	}
	eventType, data, err := s.next()
	if err != nil {
		s.err = err
		return "", Frame{}, err
	}
	if eventType != watch.Added {
		s.objects.endList()
	}
	frame := Frame{decoder: s.objects, role: roleEvent, data: data}
	switch eventType {
	case watch.Bookmark:
		frame.role = roleBookmark
	case watch.Error:
		frame.role = roleStatus
	default:
	}
	return eventType, frame, nil
}

// Buffered reports whether any of the next event has been read already. The newline
// that ends a JSON event does not count.
func (s *Stream) Buffered() bool { return len(s.framer.in.window)-s.framer.in.pos > len("\r\n") }
