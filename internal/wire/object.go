package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/safeinformer/safeinformer/internal/layout"
)

type format int

const (
	formatJSON format = iota
	formatProtobuf
	formatOther // Only the codecs can read it.
)

// role is where an object's bytes were found.
type role int

const (
	roleItem     role = iota // In a list, whose kind it has.
	roleEvent                // In an event. It names its own kind.
	roleBookmark             // As roleEvent, but it has a version and no name.
	roleStatus               // In an ERROR event.
)

// objectDecoder turns the bytes of one object after another, in one content type, into objects.
// It reads no reply. One goroutine uses it at a time, and any number can work on one table.
type objectDecoder struct {
	*Decoder
	format     format
	mediaType  string
	parameters map[string]string
	stock      runtime.Decoder
	// fastJSON is made on first use.
	fastJSON  *jsonDecoder
	fastProto protoDecoder
	order     listOrder
	// listKind is the kind of the list that items are from. An unstructured item may need it.
	listKind metav1.TypeMeta
}

func (d *Decoder) newObjectDecoder(contentType string) (*objectDecoder, error) {
	mediaType, parameters, err := mime.ParseMediaType(cmp.Or(contentType, runtime.ContentTypeJSON))
	if err != nil {
		return nil, unreadable(contentType)
	}
	o := &objectDecoder{Decoder: d, format: formatOther, mediaType: mediaType, parameters: parameters}
	switch {
	case mediaType == runtime.ContentTypeJSON:
		o.format = formatJSON
	case d.dynamic:
		return nil, unreadable(contentType)
	case mediaType == runtime.ContentTypeProtobuf:
		o.format = formatProtobuf
	}
	if o.stock, err = d.codecs.Decoder(mediaType, parameters); err != nil {
		return nil, unreadable(contentType)
	}
	return o, nil
}

func unreadable(contentType string) error {
	return malformed(`cannot read Content-Type "%s"`, printable(contentType))
}

// decode has the results of [Frame.Decode]. It neither keeps nor changes data.
func (o *objectDecoder) decode(data []byte, role role) (object runtime.Object, err error) {
	if role == roleBookmark && o.options.Keep != nil {
		// A bookmark keeps all fields, since an annotation marks the end of a streamed list.
		unpruned := *o
		unpruned.Decoder, unpruned.fastJSON = o.With(Options{}), nil
		return unpruned.decode(data, role)
	}
	defer func() {
		// Bytes from the network reach the UnmarshalJSON methods of any API package.
		if recover() != nil {
			o.fastJSON = nil
			object, err = nil, o.explain(data, role, errPanicked)
		}
	}()
	switch {
	case role == roleStatus:
		return o.decodeStatus(data)
	case o.format == formatJSON:
		object, err = o.decodeJSON(data, role)
	case o.format == formatProtobuf:
		object, err = o.decodeProto(data, role)
	default:
		object, err = o.decodeStock(data)
	}
	if err != nil && o.metadata && role != roleItem && o.format != formatOther {
		object, err = o.decodeMetadataOf(data, role)
	}
	if err != nil {
		return nil, o.explain(data, role, err)
	}
	return o.finish(object, role), nil
}

// addressOf returns where a plan may write. A plan is for one type, and Kind.New is not our code.
func (o *objectDecoder) addressOf(object runtime.Object) (_ layout.Pointer, ok bool) {
	p := layout.OfInterface(object)
	return p, reflect.TypeOf(object) == o.objectType && !p.IsNil()
}

// finish is the last step for every object, whichever decoder has made it.
func (o *objectDecoder) finish(object runtime.Object, role role) runtime.Object {
	if o.metadata && role == roleItem {
		kind := object.(*metav1.PartialObjectMetadata).Kind
		o.itemsNameKind.Store(kind != "" && kind != o.kind.GroupVersionKind.Kind)
	}
	if metadata, ok := object.(metav1.Object); ok {
		if o.order.note(metadata); o.options.DropManagedFields {
			metadata.SetManagedFields(nil)
		}
	}
	return object
}

// pruned applies Options.Keep to the result of a decoder that follows no plan.
func (o *objectDecoder) pruned(object runtime.Object, err error) (runtime.Object, error) {
	if err != nil {
		return object, err
	}
	return o.options.Keep.Prune(object), nil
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
func (o *objectDecoder) decodeStock(data []byte) (runtime.Object, error) {
	// The copy is for unmarshalers that keep what they are given.
	object, kind, err := o.stock.Decode(bytes.Clone(data), nil, nil)
	switch {
	case runtime.IsMissingKind(err), runtime.IsMissingVersion(err):
		return nil, errNoKind
	case kind != nil && (runtime.IsNotRegisteredError(err) || err == nil && reflect.TypeOf(object) != o.objectType):
		return nil, kindError(fmt.Sprintf("it is a %s of %s, which the scheme does not know as %v",
			printable(kind.Kind), printable(kind.GroupVersion().String()), o.objectType))
	}
	return o.pruned(object, err)
}

var statusKind = metav1.Unversioned.WithKind("Status")

func (o *objectDecoder) decodeStatus(data []byte) (runtime.Object, error) {
	object, kind, err := o.stock.Decode(bytes.Clone(data), nil, nil)
	assumed := err != nil
	if assumed {
		// Some servers leave out the kind, which the event's type implies.
		object, kind, err = o.stock.Decode(bytes.Clone(data), new(statusKind), nil)
	}
	status, ok := object.(*metav1.Status)
	if err != nil || !ok || assumed && status.Code == 0 && status.Reason == "" && status.Status != metav1.StatusFailure {
		return nil, malformed("an ERROR event holds no Status")
	}
	if o.dynamic {
		status.SetGroupVersionKind(*kind)
	}
	return status, nil
}
