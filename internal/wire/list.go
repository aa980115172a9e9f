package wire

import (
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// List reads a list reply to its end, and calls visit for each item in order.
//
// An error from visit ends the list, and is returned as it is. A Status reply
// becomes its API error. Any other error is ErrTruncated, ErrMalformed or
// ErrTooLarge. A reply may name its kind last, so the items count for nothing
// until List has returned nil.
func (d *Decoder) List(body io.Reader, contentType string, visit func(Frame) error) (metav1.ListMeta, error) {
	r, err := d.newReply(contentType)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer r.endList()
	in := &reader{source: body, limit: d.limit}
	switch {
	case r.format == formatJSON:
		return (&jsonList{reply: r, in: in, visit: visit}).read()
	case r.format == formatProtobuf && d.proto.plainList:
		return (&protoList{reply: r, in: in, visit: visit}).read()
	default:
		return r.listStock(body, visit)
	}
}

// decodeList has the codecs decode a list, which may have been stripped of its
// items, and makes sure that it is the expected one.
func (r *reply) decodeList(data []byte) (runtime.Object, error) {
	into := r.kind.NewList()
	list, kind, err := r.stock.Decode(data, nil, into)
	if status, ok := list.(*metav1.Status); ok && err == nil && status.Status != metav1.StatusSuccess {
		return nil, apierrors.FromObject(status)
	}
	switch {
	case err == nil && list == into:
		return list, nil
	case kind != nil && (err == nil || runtime.IsNotRegisteredError(err)):
		return nil, malformed("it is a %s of %s, not a %T", printable(kind.Kind), printable(kind.GroupVersion().String()), into)
	default:
		return nil, malformed("it cannot be decoded as a %T", into)
	}
}

// checkHeader is decodeList for a list whose items are read separately.
func (r *reply) checkHeader(header []byte) error {
	if r.anyList && r.list.Kind != "Status" {
		return nil
	}
	if r.dynamic {
		// The codecs would decode a Status into an unstructured list.
		typed := *r
		typed.Decoder = NewMetadataDecoder(Options{})
		r = &typed
	}
	_, err := r.decodeList(header)
	return err
}

// checkIsList rejects a reply that merely decodes as a list, as nearly anything does.
func (r *reply) checkIsList(listMeta metav1.ListMeta, hasItemsField bool, items int) error {
	switch kind := r.list.Kind; {
	// Discovery documents are named like lists, and have no items.
	case strings.HasSuffix(kind, "List") && kind != "APIResourceList" && kind != "APIGroupList":
		return nil
	case kind != "" && !hasItemsField:
		return malformed("it is a %s, not a list", printable(kind))
	case kind == "" && (r.dynamic || !hasItemsField || items == 0 && listMeta.ResourceVersion == ""):
		return malformed("it names no kind, and does not look like a list")
	default:
		return nil
	}
}

// readWhole buffers a list for the codecs. In a format that we cannot frame, the list
// is one frame. Protobuf has no limit: it comes here for the shape of the kind's Go
// type, which is no fault of the reply.
func (r *reply) readWhole(body io.Reader) ([]byte, error) {
	bounded := r.format == formatOther
	if bounded {
		body = io.LimitReader(body, int64(r.limit)+1)
	}
	data, err := io.ReadAll(body)
	switch {
	case bounded && len(data) > r.limit:
		return nil, fmt.Errorf("the %T in %s is %w, and that format is read whole: ask for JSON or protobuf", r.kind.NewList(), printable(r.mediaType), ErrTooLarge)
	case err != nil:
		return nil, truncated(err)
	}
	return data, nil
}

func (r *reply) listStock(body io.Reader, visit func(Frame) error) (metav1.ListMeta, error) {
	data, err := r.readWhole(body)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	list, err := r.decodeList(data)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	accessor, err := meta.ListAccessor(list)
	if err != nil {
		return metav1.ListMeta{}, malformed("%T is not a list", list)
	}
	if accessor.GetResourceVersion() == "" && meta.LenList(list) == 0 {
		if _, _, err := r.stock.Decode(data, nil, nil); err != nil {
			return metav1.ListMeta{}, malformed("it names no kind, and does not look like a list")
		}
	}
	if err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		return visit(Frame{reply: r, role: roleItem, decoded: item})
	}); err != nil {
		return metav1.ListMeta{}, err
	}
	if whole, ok := accessor.(*metav1.ListMeta); ok {
		return *whole, nil
	}
	return metav1.ListMeta{
		ResourceVersion:    accessor.GetResourceVersion(),
		Continue:           accessor.GetContinue(),
		RemainingItemCount: accessor.GetRemainingItemCount(),
	}, nil
}
