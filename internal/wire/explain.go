package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/types"
)

// explain says what is wrong with a frame that failed to decode. It finds that
// out afresh, because decoders and unmarshalers quote values in their errors.
func (f Frame) explain(cause error) error {
	r := f.reply
	var failure ObjectError
	locate := func() {}
	switch r.format {
	case formatJSON:
		if !json.Valid(f.data) {
			return malformed("an object is not valid JSON")
		}
		failure = identifyJSON(f.data)
		locate = func() { failure.Field, failure.Reason = r.locateJSON(cause) }
	case formatProtobuf:
		body := f.data
		if f.role != roleItem {
			body = protoField(bytes.TrimPrefix(body, protoMagic), 2)
		}
		failure = identifyProto(body)
		locate = func() { failure.Field, failure.Reason = locateProto(body, r.objectType.Elem()) }
	default:
	}
	if wrongKind, ok := errors.AsType[kindError](cause); ok {
		failure.Reason = string(wrongKind)
	} else if errors.Is(cause, errPanicked) {
		failure.Reason = fmt.Sprintf("an unmarshaler in %v panicked", r.objectType)
	} else {
		locate()
	}
	if failure.Reason == "" {
		failure.Reason = fmt.Sprintf("it is not a valid %v", r.objectType.Elem())
	}
	return &failure
}

func tooLarge(object ObjectError) error {
	return fmt.Errorf("%s is %w", object.subject(), ErrTooLarge)
}

// jsonMember returns as much as there is of a member of an object that may be
// cut short. Of several with that name it returns the last, as decoding does.
func jsonMember(object []byte, name string) (value []byte) {
	in := reader{window: object, limit: len(object) + 1, err: io.EOF}
	_ = in.sequence('{', '}', func() error { // What was found before an error stands.
		start, end, err := in.key()
		if err != nil {
			return err
		}
		if _, err := in.peek(); err != nil {
			return err
		}
		valueStart := in.pos
		_, err = in.value()
		if unquote(in.window[start:end]) == name {
			value = in.window[valueStart:in.pos]
		}
		return err
	})
	return value
}

// unquote returns "" for anything but a JSON string.
func unquote(quoted []byte) string {
	text, _ := (&tokens{data: quoted}).text()
	return string(text)
}

func identifyJSON(object []byte) ObjectError {
	metadata := jsonMember(object, "metadata")
	return ObjectError{
		Namespace:       unquote(jsonMember(metadata, "namespace")),
		Name:            unquote(jsonMember(metadata, "name")),
		UID:             types.UID(unquote(jsonMember(metadata, "uid"))),
		ResourceVersion: unquote(jsonMember(metadata, "resourceVersion")),
	}
}

func identifyProto(object []byte) ObjectError {
	metadata := protoField(object, 1)
	text := func(number protowire.Number) string {
		for entry := range protoEntries(metadata) {
			// A string with a wrong length would run on into other fields.
			if _, _, whole := cutProtoField(entry.whole, number); whole {
				return string(entry.value)
			}
		}
		return ""
	}
	return ObjectError{Name: text(1), Namespace: text(3), UID: types.UID(text(5)), ResourceVersion: text(6)}
}

var jsonKindNames = map[byte]string{'n': "null", 't': "boolean", 'f': "boolean", '"': "string", '{': "object", '[': "array"}

// locateJSON says where the fast decoder gave up on the frame that failed last.
func (r *reply) locateJSON(cause error) (field, reason string) {
	var fault jsonFault
	if r.fastJSON != nil {
		fault = r.fastJSON.fault
	}
	if fault.goType == nil {
		// Only the names of fields and types are safe to show.
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok && mismatch.Field != "" {
			return mismatch.Field, fmt.Sprintf("it is not a valid %v", mismatch.Type)
		}
		return "", ""
	}
	slices.Reverse(fault.path)
	return printable(strings.TrimPrefix(strings.Join(fault.path, ""), ".")),
		fmt.Sprintf("the JSON %s is not a valid %v", cmp.Or(jsonKindNames[fault.first], "number"), fault.goType)
}

// locateProto descends into the first field that fails to decode by itself.
func locateProto(message []byte, t reflect.Type) (path, reason string) {
	reason = fmt.Sprintf("the protobuf is not a valid %v", t)
	seen := map[protowire.Number]int{}
	for entry := range protoEntries(message) {
		seen[entry.number]++
		if into, ok := reflect.New(t).Interface().(protoMessage); !ok || into.Unmarshal(entry.whole) == nil {
			continue
		}
		field := protoStructField(t, entry.number)
		if field.Type == nil {
			break
		}
		path, _, _ = strings.Cut(field.Tag.Get("json"), ",")
		inner, value := field.Type, entry.value
		switch inner.Kind() {
		case reflect.Slice:
			path, inner = fmt.Sprintf("%s[%d]", path, seen[entry.number]-1), inner.Elem()
		case reflect.Map:
			if key, _, ok := cutProtoField(value, 1); ok {
				path += "." + printable(string(key))
			}
			inner, value = inner.Elem(), protoField(value, 2)
		default:
		}
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		rest, reason := locateProto(value, inner)
		return strings.Trim(path+"."+rest, "."), reason
	}
	return "", reason
}
