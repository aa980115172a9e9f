package wire

import (
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// protoMagic precedes a runtime.Unknown, whose field 1 is a runtime.TypeMeta and
// whose field 2 is the object.
var protoMagic = []byte("k8s\x00")

// cutProtoField splits off the first field of a message, if that has the given
// number, below 16, and is length-delimited. Otherwise rest is the message.
func cutProtoField(message []byte, number protowire.Number) (value, rest []byte, ok bool) {
	if len(message) == 0 || uint64(message[0]) != protowire.EncodeTag(number, protowire.BytesType) {
		return nil, message, false
	}
	value, n := protowire.ConsumeBytes(message[1:])
	if n < 0 {
		return nil, message, false
	}
	return value, message[1+n:], true
}

// protoEntry is one occurrence of a field in a message.
type protoEntry struct {
	number protowire.Number
	whole  []byte // With the tag.
	value  []byte // Only for a length-delimited field.
}

// protoEntries yields what it can of a message that may be broken or cut short.
func protoEntries(message []byte) iter.Seq[protoEntry] {
	return func(yield func(protoEntry) bool) {
		for len(message) > 0 {
			number, wireType, tagSize := protowire.ConsumeTag(message)
			if tagSize < 0 {
				return
			}
			entry := protoEntry{number: number, whole: message}
			if size := protowire.ConsumeFieldValue(number, wireType, message[tagSize:]); size >= 0 {
				entry.whole = message[:tagSize+size]
			}
			if _, n := protowire.ConsumeVarint(entry.whole[tagSize:]); wireType == protowire.BytesType && n > 0 {
				entry.value = entry.whole[tagSize+n:]
			}
			if !yield(entry) {
				return
			}
			message = message[len(entry.whole):]
		}
	}
}

// protoField returns as much as there is of a length-delimited field.
func protoField(message []byte, number protowire.Number) []byte {
	for entry := range protoEntries(message) {
		if entry.number == number {
			return entry.value
		}
	}
	return nil
}

func (r *reader) varint() (uint64, error) {
	for {
		value, n := binary.Uvarint(r.window[r.pos:])
		if n > 0 {
			r.pos += n
			return value, nil
		}
		if n < 0 {
			return 0, malformed("invalid protobuf at byte %d", r.offset())
		}
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
}

// protoBytes consumes a frame of a known size. With ErrTooLarge it returns the
// start of the frame, which is enough to name the object.
func (r *reader) protoBytes(size uint64) ([]byte, error) {
	r.release()
	if size > uint64(r.limit) {
		const enoughForName = 1024
		_ = r.need(enoughForName) // The name is a courtesy.
		return r.window, ErrTooLarge
	}
	if err := r.need(int(size)); err != nil {
		return nil, err
	}
	r.pos = int(size)
	return r.window[:r.pos], nil
}

// protoTag consumes a field up to its value and returns the value's size, if it
// is length-delimited. It consumes any other field whole, and returns number 0.
func (r *reader) protoTag() (number protowire.Number, size uint64, err error) {
	r.release()
	tag, err := r.varint()
	if err != nil {
		return 0, 0, err
	}
	number, wireType := protowire.DecodeTag(tag)
	switch {
	case number > 0 && wireType == protowire.BytesType:
		size, err = r.varint()
		return number, size, err
	case number <= 2: // Both a list and its envelope have messages there.
	case wireType == protowire.VarintType:
		_, err = r.varint()
		return 0, 0, err
	case wireType == protowire.Fixed32Type:
		_, err = r.protoBytes(4)
		return 0, 0, err
	case wireType == protowire.Fixed64Type:
		_, err = r.protoBytes(8)
		return 0, 0, err
	}
	return 0, 0, malformed("invalid protobuf at byte %d", r.offset())
}
