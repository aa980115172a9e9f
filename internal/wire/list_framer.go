package wire

import (
	"bytes"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// listFramer splits one JSON or protobuf list into its header and its items. It knows no Go type of theirs.
type listFramer struct {
	in reader
	// The items are the JSON array called itemsName, or protobuf field 2. With anyField,
	// every array's elements and every field count as items.
	itemsName string
	anyField  bool
	// onHeader gets the list without its items, as far as it has been read. It is called before
	// the first item if it can be, since items of the wrong kind fail in ways that hide the cause.
	onHeader, onItem func(data []byte) error
	// findEnd, unless it is nil, may know the size of the JSON item that data starts with. Otherwise it returns 0.
	findEnd func(data []byte) int

	// These say what has been found so far.
	kind          metav1.TypeMeta
	meta          metav1.ListMeta
	hasItemsField bool
	items         int
	// header has JSON members, each after a comma, or the protobuf of kind.
	header []byte
}

func (l *listFramer) read(format format) error {
	if format == formatProtobuf {
		return l.readProto()
	}
	if err := l.in.sequence('{', '}', l.jsonMember); err != nil {
		return err
	}
	l.in.release()
	if _, err := l.in.peek(); err == nil {
		return malformed("more follows the list, at byte %d of the JSON", l.in.offset())
	} else if !l.in.atEnd() {
		return err
	}
	return l.jsonHeader()
}

func (l *listFramer) jsonMember() error {
	l.in.release()
	start, end, err := l.in.key()
	if err != nil {
		return err
	}
	next, err := l.in.peek()
	if err != nil {
		return err
	}
	if l.anyField && next == '[' || !l.anyField && unquote(l.in.window[start:end]) == l.itemsName {
		return l.jsonItems(next)
	}
	if _, err := l.in.value(); err != nil {
		return err
	}
	if len(l.header)+l.in.pos > l.in.limit {
		return tooLarge(ObjectError{})
	}
	l.header = append(append(l.header, ','), l.in.window[:l.in.pos]...)
	return nil
}

func (l *listFramer) jsonHeader() error {
	object := slices.Concat([]byte("{"), bytes.TrimPrefix(l.header, []byte(",")), []byte("}"))
	var header struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
	}
	if err := utiljson.Unmarshal(object, &header); err != nil {
		return malformed("the list's kind or metadata cannot be decoded")
	}
	l.kind, l.meta = header.TypeMeta, header.Metadata
	return l.onHeader(object)
}

// jsonItems reads the value that begins with the byte first.
func (l *listFramer) jsonItems(first byte) error {
	if l.hasItemsField && !l.anyField {
		return malformed("the list has two sets of items")
	}
	l.hasItemsField = true
	if err := l.jsonHeader(); err != nil {
		return err
	}
	if first != '[' {
		value, err := l.in.value()
		if err == nil && string(value) != "null" {
			return malformed("the list's items are not an array")
		}
		return err
	}
	var item []byte
	return l.in.sequence('[', ']', func() (err error) {
		defer l.in.release()
		if item, err = l.jsonItem(len(item)); errors.Is(err, ErrTooLarge) {
			return tooLarge(identifyJSON(l.in.window))
		} else if err != nil {
			return err
		}
		l.items++
		return l.onItem(item)
	})
}

func (l *listFramer) jsonItem(lastSize int) ([]byte, error) {
	in := &l.in
	in.release()
	if first, err := in.peek(); err == nil && first == '{' && l.findEnd != nil {
		_ = in.need(min(2*lastSize, in.limit/4)) // A read error is still there when it matters.
		if in.pos = l.findEnd(in.window); in.pos > 0 {
			return in.window[:in.pos], nil
		}
	}
	return in.value()
}

func (l *listFramer) readProto() error {
	magic, err := l.in.protoBytes(uint64(len(protoMagic)))
	if err != nil {
		return err
	}
	if !bytes.Equal(magic, protoMagic) {
		return malformed("it is not Kubernetes protobuf")
	}
	for hasBody := false; ; {
		l.in.release()
		if hasBody && l.in.need(1) != nil && l.in.atEnd() {
			return nil
		}
		number, size, err := l.in.protoTag()
		switch {
		case err != nil:
		case number == 1:
			err = l.protoKind(size, hasBody)
		case number == 2 && hasBody:
			err = malformed("the list has two bodies")
		case number == 2:
			hasBody, err = true, l.protoBody(size)
		default:
			_, err = l.in.protoBytes(size)
		}
		if err != nil {
			return err
		}
	}
}

func (l *listFramer) protoKind(size uint64, afterBody bool) error {
	data, err := l.in.protoBytes(size)
	if err != nil {
		return err
	}
	var kind runtime.TypeMeta
	if err := kind.Unmarshal(data); err != nil {
		return malformed("the list's kind cannot be decoded")
	}
	l.header, l.kind = bytes.Clone(data), metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind}
	if kind.Kind == "Status" && !afterBody {
		return nil // Its body says what went wrong.
	}
	return l.protoHeader(nil)
}

// protoHeader wraps body as the server would.
func (l *listFramer) protoHeader(body []byte) error {
	data := protowire.AppendBytes(protowire.AppendTag(slices.Clone(protoMagic), 1, protowire.BytesType), l.header)
	return l.onHeader(protowire.AppendBytes(protowire.AppendTag(data, 2, protowire.BytesType), body))
}

func (l *listFramer) protoBody(size uint64) error {
	if l.kind.Kind == "Status" {
		body, err := l.in.protoBytes(size)
		if err != nil {
			return err
		}
		return l.protoHeader(body)
	}
	for start := l.in.offset(); uint64(l.in.offset()-start) < size; {
		number, fieldSize, err := l.in.protoTag()
		if err != nil {
			return err
		}
		if used := uint64(l.in.offset() - start); used > size || fieldSize > size-used {
			return malformed("a field overruns the list, at byte %d of the protobuf", l.in.offset())
		}
		data, err := l.in.protoBytes(fieldSize)
		switch {
		case errors.Is(err, ErrTooLarge):
			err = tooLarge(identifyProto(data))
		case err != nil:
		case number == 2 || l.anyField:
			// Protobuf cannot tell no items from no such field.
			l.items, l.hasItemsField = l.items+1, true
			err = l.onItem(data)
		case number == 1 && l.meta.Unmarshal(data) != nil:
			err = malformed("the list's metadata cannot be decoded")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
