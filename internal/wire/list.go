package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// listLayout says where a list's Go type has its items, if they can be decoded one at a time.
type listLayout struct {
	// jsonItems is their JSON name, or empty.
	jsonItems string
	// protoItems says that they are field 2 of a generated message, whose field 1 is a ListMeta.
	protoItems bool
	// unusual says that in JSON the list may not have "metadata" and "items".
	unusual bool
}

func layoutOf(list runtime.Object) (layout listLayout) {
	t := reflect.TypeOf(list).Elem()
	if items, ok := t.FieldByName("Items"); ok && !unmarshalsItself(t) && !unmarshalsItself(items.Type) && jsonFieldsOf(t)[jsonName(items)] == items.Type {
		layout.jsonItems = jsonName(items)
	}
	layout.unusual = layout.jsonItems != "items" || jsonFieldsOf(t)["metadata"] == nil
	// A struct tag may have another number than the generated code, so try the code.
	const sample = "\x0a\x03\x12\x017\x12\x00"
	layout.protoItems = isGenerated(t) && unmarshals(reflect.ValueOf(list), []byte(sample)) && meta.LenList(list) == 1 && listMetaOf(list).ResourceVersion == "7"
	return layout
}

// List reads a list reply to its end, and calls visit for each item in order.
//
// An error from visit ends the list, and is returned as it is. A Status reply
// becomes its API error. Any other error is ErrTruncated, ErrMalformed or
// ErrTooLarge. A reply may name its kind last, so the items count for nothing
// until List has returned nil.
func (d *Decoder) List(body io.Reader, contentType string, visit func(Frame) error) (metav1.ListMeta, error) {
	objects, err := d.newObjectDecoder(contentType)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer objects.endList()
	l := &listReader{objects: objects, visit: visit}
	if objects.format == formatJSON && d.layout.jsonItems != "" || objects.format == formatProtobuf && d.layout.protoItems {
		err = l.readItems(body)
	} else {
		err = l.readWhole(body)
	}
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return l.framer.meta, nil
}

// listReader checks that a reply is the expected list, and makes frames of its items.
type listReader struct {
	objects *objectDecoder
	framer  listFramer
	visit   func(Frame) error
	// streak counts the latest items that were all decoded.
	streak int
	// ahead is the next item, if decoding it is how its end was found.
	ahead runtime.Object
	// held are unstructured items that need the list's kind and came before it,
	// and those behind them. kube-apiserver sends no such list.
	held [][]byte
}

func (l *listReader) readItems(body io.Reader) error {
	l.framer = listFramer{in: reader{source: body, limit: l.objects.limit}, itemsName: l.objects.layout.jsonItems, onHeader: l.checkHeader, onItem: l.item}
	if err := l.framer.read(l.objects.format); err != nil {
		return err
	}
	// Nearly anything decodes as a list.
	switch kind := l.framer.kind.Kind; {
	// Discovery documents are named like lists, and have no items.
	case strings.HasSuffix(kind, "List") && kind != "APIResourceList" && kind != "APIGroupList":
	case kind != "" && !l.framer.hasItemsField:
		return malformed("it is a %s, not a list", printable(kind))
	case kind == "" && (l.objects.dynamic || !l.framer.hasItemsField || l.framer.items == 0 && l.framer.meta.ResourceVersion == ""):
		return errNotList
	}
	for _, item := range l.held {
		if err := l.visit(Frame{decoder: l.objects, role: roleItem, data: item}); err != nil {
			return err
		}
	}
	return nil
}

var errNotList = malformed("it names no kind, and does not look like a list")

func (l *listReader) item(data []byte) error {
	o := l.objects
	if len(l.held) > 0 || o.dynamic && (o.listKind.Kind == "" || o.listKind.APIVersion == "") && unquote(jsonMember(data, "apiVersion")) == "" {
		l.held = append(l.held, bytes.Clone(data))
		return nil
	}
	decoded := o.order.seen
	err := l.visit(Frame{decoder: o, role: roleItem, data: data, decoded: l.ahead})
	l.ahead = nil
	// While the caller decodes every item, as in a first sync, the decoder can find each
	// item's end. That saves a pass over it.
	const convincing = 3
	if l.streak++; o.order.seen == decoded {
		l.streak, l.framer.findEnd = 0, nil
	} else if l.streak == convincing && !o.dynamic {
		l.framer.findEnd = func(data []byte) (size int) {
			l.ahead, size = o.decodeJSONPrefix(data)
			return size
		}
	}
	return err
}

// checkHeader takes a list that has been stripped of its items.
func (l *listReader) checkHeader(header []byte) error {
	o, into := l.objects, l.objects.kind.NewList()
	if o.listKind = l.framer.kind; o.anyList && o.listKind.Kind != "Status" {
		return nil
	} else if o.dynamic {
		into = &metav1.PartialObjectMetadataList{} // The codecs would decode a Status into an unstructured list.
	}
	err := l.decodeList(header, into)
	if found := &l.framer.meta; err == nil && o.format == formatJSON && found.ResourceVersion == "" && found.Continue == "" {
		*found = listMetaOf(into) // The type may not call it "metadata".
	}
	return err
}

// decodeList has the codecs decode a list, and makes sure that it is the expected one.
func (l *listReader) decodeList(data []byte, into runtime.Object) error {
	list, kind, err := l.objects.stock.Decode(data, nil, into)
	if status, ok := list.(*metav1.Status); ok && err == nil && status.Status != metav1.StatusSuccess {
		return apierrors.FromObject(status)
	}
	switch {
	case err == nil && list == into:
		return nil
	case kind != nil && (err == nil || runtime.IsNotRegisteredError(err)):
		return malformed("it is a %s of %s, not a %T", printable(kind.Kind), printable(kind.GroupVersion().String()), into)
	default:
		return malformed("it cannot be decoded as a %T", into)
	}
}

// readWhole is for a list that only the codecs can decode.
func (l *listReader) readWhole(body io.Reader) error {
	o, list := l.objects, l.objects.kind.NewList()
	data, err := l.buffer(body)
	if err != nil {
		return err
	}
	if err := l.decodeList(data, list); err != nil {
		return err
	}
	if l.framer.meta = listMetaOf(list); l.framer.meta.ResourceVersion == "" && meta.LenList(list) == 0 {
		if _, _, err := o.stock.Decode(data, nil, nil); err != nil {
			return errNotList
		}
	}
	return meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		return l.visit(Frame{decoder: o, role: roleItem, decoded: o.options.Keep.Prune(item)})
	})
}

// buffer reads a whole list. As far as it can be framed, the limit is for each item. The rest,
// which in an unknown format is all of it, counts as one frame.
func (l *listReader) buffer(body io.Reader) ([]byte, error) {
	var data bytes.Buffer
	o, ignore := l.objects, func([]byte) error { return nil }
	if o.format != formatOther {
		framer := listFramer{in: reader{source: io.TeeReader(body, &data), limit: o.limit}, anyField: true, onHeader: ignore, onItem: ignore}
		if err := framer.read(o.format); !errors.Is(err, ErrMalformed) {
			return data.Bytes(), err
		}
	}
	switch rest, err := data.ReadFrom(io.LimitReader(body, int64(o.limit)+1)); {
	case rest > int64(o.limit):
		return nil, fmt.Errorf("the %T in %s is %w, and can only be read whole: ask for JSON or protobuf", o.kind.NewList(), printable(o.mediaType), ErrTooLarge)
	case err != nil:
		return nil, truncated(err)
	}
	return data.Bytes(), nil
}

func listMetaOf(list runtime.Object) metav1.ListMeta {
	if accessor, ok := list.(metav1.ListMetaAccessor); ok {
		if whole, ok := accessor.GetListMeta().(*metav1.ListMeta); ok && whole != nil {
			return *whole
		}
	}
	if accessor, err := meta.ListAccessor(list); err == nil {
		return metav1.ListMeta{ResourceVersion: accessor.GetResourceVersion(), Continue: accessor.GetContinue(), RemainingItemCount: accessor.GetRemainingItemCount()}
	}
	return metav1.ListMeta{}
}
