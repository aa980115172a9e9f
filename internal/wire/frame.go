package wire

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Frame is one object's bytes. It is valid until the next call to
// [Stream.Next], or until the function that [Decoder.List] gave it to returns.
type Frame struct {
	reply *reply
	role  role
	data  []byte
	// bookmark means that the object has a version, and no name.
	bookmark bool
	// decoded stands in for data in a list that only the codecs could read.
	decoded runtime.Object
}

type role int

const (
	roleItem   role = iota // Its kind is the list's.
	roleEvent              // It names its own kind.
	roleStatus             // The object of an ERROR event.
)

// Decode returns a new object: a *metav1.Status for an ERROR event, and
// otherwise one of the decoder's kind.
//
// The error is an *ObjectError, or ErrMalformed if the bytes are too broken to
// be sure that they are just one object.
func (f Frame) Decode() (object runtime.Object, err error) {
	r := f.reply
	if f.bookmark && r.options.Keep != nil {
		return f.decodeBookmark()
	}
	r.pruned = r.ahead != nil
	defer func() {
		// Bytes from the network reach the UnmarshalJSON methods of any API package.
		if recover() != nil {
			r.fastJSON = nil
			object, err = nil, f.explain(errPanicked)
		}
	}()
	switch {
	case f.decoded != nil:
		object = f.decoded
	case f.role == roleStatus:
		return r.decodeStatus(f.data)
	case r.format == formatJSON:
		object, err = r.decodeJSON(f.data, f.role)
	case r.format == formatProtobuf:
		object, err = r.decodeProto(f.data, f.role)
	default:
		object, err = r.decodeStock(f.data)
	}
	if err != nil && r.metadata && f.role == roleEvent && r.format != formatOther {
		object, err = r.decodeWhole(f.data, f.bookmark)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	if r.metadata && f.role == roleItem {
		kind := object.(*metav1.PartialObjectMetadata).Kind
		r.itemsNameKind.Store(kind != "" && kind != r.kind.GroupVersionKind.Kind)
	}
	if !r.pruned {
		object = r.options.Keep.Prune(object)
	}
	if r.options.DropManagedFields {
		if accessor, ok := object.(metav1.Object); ok {
			accessor.SetManagedFields(nil)
		}
	}
	r.order.note(object)
	return object, nil
}

// decodeBookmark keeps all fields, since an annotation marks the end of a streamed list.
func (f Frame) decodeBookmark() (runtime.Object, error) {
	whole := *f.reply
	whole.Decoder, whole.fastJSON = f.reply.With(Options{}), nil
	f.reply = &whole
	return f.Decode()
}

// kindError is a decoding error whose text is safe to show.
type kindError string

func (e kindError) Error() string { return string(e) }

const (
	errNoKind   kindError = "it has no kind or no apiVersion"
	errIsStatus kindError = "it is a Status"
)

var errPanicked = errors.New("panicked")

// decodeStock decodes an event's object as client-go does.
func (r *reply) decodeStock(data []byte) (runtime.Object, error) {
	r.pruned = false
	// The copy is for unmarshalers that keep what they are given.
	object, kind, err := r.stock.Decode(bytes.Clone(data), nil, nil)
	switch {
	case runtime.IsMissingKind(err), runtime.IsMissingVersion(err):
		return nil, errNoKind
	case kind != nil && (runtime.IsNotRegisteredError(err) || err == nil && reflect.TypeOf(object) != r.objectType):
		return nil, kindError(fmt.Sprintf("it is a %s of %s, which the scheme does not know as %v",
			printable(kind.Kind), printable(kind.GroupVersion().String()), r.objectType))
	}
	return object, err
}

var statusKind = metav1.Unversioned.WithKind("Status")

func (r *reply) decodeStatus(data []byte) (runtime.Object, error) {
	object, kind, err := r.stock.Decode(bytes.Clone(data), nil, nil)
	assumed := err != nil
	if assumed {
		// Some servers leave out the kind, which the event's type implies.
		object, kind, err = r.stock.Decode(bytes.Clone(data), new(statusKind), nil)
	}
	status, ok := object.(*metav1.Status)
	if err != nil || !ok || assumed && status.Code == 0 && status.Reason == "" && status.Status != metav1.StatusFailure {
		return nil, malformed("an ERROR event holds no Status")
	}
	if r.dynamic {
		status.SetGroupVersionKind(*kind)
	}
	return status, nil
}

var fingerprintSeed = maphash.MakeSeed()

// Fingerprint hashes a frame without decoding it, or is 0 if it cannot. Within
// one process, frames with equal fingerprints hold the same state of the same
// object, whether they came in a list or an event.
func (f Frame) Fingerprint() uint64 {
	content, ok := f.data, true
	switch format := f.reply.format; {
	case f.decoded != nil, format == formatOther:
		ok = false
	case format == formatJSON:
		content = afterTypeMeta(f.data)
	case f.role != roleItem:
		content, ok = f.reply.unwrapProto(f.data)
	}
	if !ok {
		return 0
	}
	return max(1, maphash.Bytes(fingerprintSeed, content))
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
