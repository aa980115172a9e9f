package wire

import (
	"bytes"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// protoList reads one protobuf list.
type protoList struct {
	*reply
	in    *reader
	visit func(Frame) error

	typeMeta []byte
	meta     metav1.ListMeta
	hasBody  bool
	items    int
}

func (l *protoList) read() (metav1.ListMeta, error) {
	if err := l.readAll(); err != nil {
		return metav1.ListMeta{}, err
	}
	return l.meta, nil
}

func (l *protoList) readAll() error {
	magic, err := l.in.protoBytes(uint64(len(protoMagic)))
	if err != nil {
		return err
	}
	if !bytes.Equal(magic, protoMagic) {
		return malformed("it is not Kubernetes protobuf")
	}
	for {
		l.in.release()
		if l.hasBody && l.in.need(1) != nil && l.in.atEnd() {
			// Protobuf cannot tell no items from no such field.
			return l.checkIsList(l.meta, l.items > 0, l.items)
		}
		number, size, err := l.in.protoTag()
		switch {
		case err != nil:
		case number == 1:
			err = l.readTypeMeta(size)
		case number == 2:
			err = l.readBody(size)
		default:
			_, err = l.in.protoBytes(size)
		}
		if err != nil {
			return err
		}
	}
}

func (l *protoList) readTypeMeta(size uint64) error {
	data, err := l.in.protoBytes(size)
	if err != nil {
		return err
	}
	l.typeMeta = bytes.Clone(data)
	var typeMeta runtime.TypeMeta
	if err := typeMeta.Unmarshal(data); err != nil {
		return malformed("the list's kind cannot be decoded")
	}
	l.list = metav1.TypeMeta{APIVersion: typeMeta.APIVersion, Kind: typeMeta.Kind}
	if l.list.Kind == "Status" && !l.hasBody {
		return nil // Its body says what went wrong.
	}
	return l.checkHeader(l.envelope(nil))
}

// envelope wraps body as the server would.
func (l *protoList) envelope(body []byte) []byte {
	data := slices.Clone(protoMagic)
	data = protowire.AppendBytes(protowire.AppendTag(data, 1, protowire.BytesType), l.typeMeta)
	return protowire.AppendBytes(protowire.AppendTag(data, 2, protowire.BytesType), body)
}

func (l *protoList) readBody(size uint64) error {
	if l.hasBody {
		return malformed("the list has two bodies")
	}
	l.hasBody = true
	if l.list.Kind == "Status" {
		body, err := l.in.protoBytes(size)
		if err != nil {
			return err
		}
		return l.checkHeader(l.envelope(body))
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
		case number == 1 && l.meta.Unmarshal(data) != nil:
			err = malformed("the list's metadata cannot be decoded")
		case number == 2:
			l.items++
			err = l.visit(Frame{reply: l.reply, role: roleItem, data: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
