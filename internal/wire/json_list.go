package wire

import (
	"bytes"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// jsonList reads one JSON list.
type jsonList struct {
	*reply
	in    *reader
	visit func(Frame) error

	// header gathers every member but the items, each after a comma.
	header   []byte
	meta     metav1.ListMeta
	hasItems bool
	items    int
	// streak counts the latest items that were all decoded, and lastSize is of the last.
	streak, lastSize int
	// held are unstructured items that need the list's kind and came before it,
	// and those behind them. kube-apiserver sends no such list.
	held [][]byte
}

func (l *jsonList) read() (metav1.ListMeta, error) {
	if err := l.readAll(); err != nil {
		return metav1.ListMeta{}, err
	}
	return l.meta, nil
}

func (l *jsonList) readAll() error {
	if err := l.in.sequence('{', '}', l.member); err != nil {
		return err
	}
	l.in.release()
	if _, err := l.in.peek(); err == nil {
		return malformed("more follows the list, at byte %d of the JSON", l.in.offset())
	} else if !l.in.atEnd() {
		return err
	}
	if err := l.readHeader(); err != nil {
		return err
	}
	if err := l.checkIsList(l.meta, l.hasItems, l.items); err != nil {
		return err
	}
	for _, item := range l.held {
		if err := l.visit(Frame{reply: l.reply, role: roleItem, data: item}); err != nil {
			return err
		}
	}
	return nil
}

func (l *jsonList) member() error {
	l.in.release()
	start, end, err := l.in.key()
	if err != nil {
		return err
	}
	if unquote(l.in.window[start:end]) == "items" {
		return l.readItems()
	}
	if _, err := l.in.value(); err != nil {
		return err
	}
	if len(l.header)+l.in.pos > l.limit {
		return tooLarge(ObjectError{})
	}
	l.header = append(append(l.header, ','), l.in.window[:l.in.pos]...)
	return nil
}

// readHeader decodes and checks the members so far.
func (l *jsonList) readHeader() error {
	object := slices.Concat([]byte("{"), bytes.TrimPrefix(l.header, []byte(",")), []byte("}"))
	var header struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
	}
	if err := utiljson.Unmarshal(object, &header); err != nil {
		return malformed("the list's kind or metadata cannot be decoded")
	}
	l.list, l.meta = header.TypeMeta, header.Metadata
	return l.checkHeader(object)
}

func (l *jsonList) readItems() error {
	if l.hasItems {
		return malformed("the list has two sets of items")
	}
	l.hasItems = true
	// Items of the wrong kind might fail to decode, which would hide the cause.
	if err := l.readHeader(); err != nil {
		return err
	}
	if next, err := l.in.peek(); err != nil || next == '[' {
		return l.in.sequence('[', ']', l.item)
	}
	value, err := l.in.value()
	if err == nil && string(value) != "null" {
		return malformed("the list's items are not an array")
	}
	return err
}

func (l *jsonList) item() error {
	l.in.release()
	item, err := l.nextItem()
	if errors.Is(err, ErrTooLarge) {
		return tooLarge(identifyJSON(l.in.window))
	} else if err != nil {
		return err
	}
	l.items++
	if len(l.held) > 0 || l.dynamic && (l.list.Kind == "" || l.list.APIVersion == "") && unquote(jsonMember(item, "apiVersion")) == "" {
		l.held = append(l.held, bytes.Clone(item))
	} else {
		err = l.visit(Frame{reply: l.reply, role: roleItem, data: item})
	}
	if l.streak++; !l.decoded {
		l.streak = 0
	}
	l.ahead, l.decoded, l.lastSize = nil, false, len(item)
	l.in.release()
	return err
}

// nextItem saves a pass over each item while the caller is decoding all of them,
// as in a first sync, by letting the decoder find the item's end.
func (l *jsonList) nextItem() ([]byte, error) {
	const convincing = 3
	if in := l.in; l.streak >= convincing && !l.dynamic {
		if first, err := in.peek(); err == nil && first == '{' {
			_ = in.need(min(2*l.lastSize, in.limit/4)) // A read error is still there when it matters.
			if in.pos = l.decodeAhead(in.window); in.pos > 0 {
				return in.window[:in.pos], nil
			}
		}
	}
	return l.in.value()
}
