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

// explain says what is wrong with bytes that failed to decode. It finds that
// out afresh, because decoders and unmarshalers quote values in their errors.
func (o *objectDecoder) explain(data []byte, role role, cause error) error {
	var failure ObjectError
	locate := func() {}
	switch o.format {
	case formatJSON:
		if failure = identifyJSON(data); !json.Valid(data) {
			if !nestsTooDeeply(data) {
				return malformed("an object is not valid JSON")
			}
			failure.Reason = fmt.Sprintf("its JSON is nested more than %d levels deep, which is client-go's limit too", stockMaxDepth)
			return &failure
		}
		locate = func() { failure.Field, failure.Reason = o.locateJSON(cause) }
	case formatProtobuf:
		body := data
		if role != roleItem {
			body = protoField(bytes.TrimPrefix(body, protoMagic), 2)
		}
		failure = identifyProto(body)
		locate = func() { failure.Field, failure.Reason = locateProto(body, o.objectType.Elem()) }
	default:
	}
	if wrongKind, ok := errors.AsType[kindError](cause); ok {
		failure.Reason = string(wrongKind)
	} else if errors.Is(cause, errPanicked) {
		failure.Reason = fmt.Sprintf("an unmarshaler in %v panicked", o.objectType)
	} else {
		locate()
	}
	if failure.Reason == "" {
		failure.Reason = fmt.Sprintf("it is not a valid %v", o.objectType.Elem())
	}
	return &failure
}

// stockMaxDepth is how deeply encoding/json lets values nest.
const stockMaxDepth = 10_000

// nestsTooDeeply reports whether JSON is valid but for its depth.
func nestsTooDeeply(data []byte) bool {
	tokens, depth, deepest := json.NewDecoder(bytes.NewReader(data)), 0, 0
	tokens.UseNumber()
	for {
		switch token, err := tokens.Token(); {
		case err != nil:
			// An encoding/json that is built on its second version has the limit here too.
			return depth >= stockMaxDepth || deepest > stockMaxDepth && depth == 0 && errors.Is(err, io.EOF)
		case token == json.Delim('{'), token == json.Delim('['):
			depth, deepest = depth+1, max(deepest, depth+1)
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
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

// locateJSON says where the fast decoder gave up on the object that failed last.
func (o *objectDecoder) locateJSON(cause error) (field, reason string) {
	var fault jsonFault
	if o.fastJSON != nil {
		fault = o.fastJSON.fault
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
		if into, ok := reflect.New(t).Interface().(protoMessage); !ok || into.Unmarshal(bytes.Clone(entry.whole)) == nil {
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
