package wire

import (
	"bytes"
	"hash/maphash"

	"k8s.io/apimachinery/pkg/runtime"
)

// Frame is one object's bytes. It is valid until the next call to
// [Stream.Next], or until the function that [Decoder.List] gave it to returns.
type Frame struct {
	decoder *objectDecoder
	role    role
	// data is nil in a list that only the codecs could read.
	data []byte
	// decoded is the object, if it had to be decoded in order to be found.
	decoded runtime.Object
}

// Decode returns a new object: a *metav1.Status for an ERROR event, and
// otherwise one of the decoder's kind.
//
// The error is an *ObjectError, or ErrMalformed if the bytes are too broken to
// be sure that they are just one object.
func (f Frame) Decode() (runtime.Object, error) {
	if f.decoded != nil {
		return f.decoder.finish(f.decoded, f.role), nil
	}
	return f.decoder.decode(f.data, f.role)
}

var fingerprintSeed = maphash.MakeSeed()

// Fingerprint hashes a frame without decoding it, or is 0 if it cannot. Within
// one process, frames with equal fingerprints hold the same state of the same
// object, whether they came in a list or an event.
func (f Frame) Fingerprint() uint64 {
	content, ok := f.data, true
	switch format := f.decoder.format; {
	case f.data == nil, format == formatOther:
		ok = false
	case format == formatJSON:
		content = afterTypeMeta(f.data)
	case f.role != roleItem:
		content, ok = f.decoder.unwrapProto(f.data)
	}
	if !ok {
		return 0
	}
	return max(1, hashOf(fingerprintSeed, content))
}

// afterTypeMeta skips the opening brace, and the two members that the server
// puts first in the events of a built-in kind but leaves out of its list items.
func afterTypeMeta(object []byte) []byte {
	rest := object
	for _, before := range [...]string{`{"kind":"`, `","apiVersion":"`} {
		var ok bool
		if rest, ok = bytes.CutPrefix(rest, []byte(before)); !ok {
			return bytes.TrimPrefix(object, []byte("{"))
		}
		rest = rest[max(0, bytes.IndexByte(rest, '"')):]
	}
	return bytes.TrimPrefix(rest, []byte(`",`))
}
