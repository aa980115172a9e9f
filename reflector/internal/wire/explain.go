package wire

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
		if !stdjson.Valid(f.data) {
			return malformed("an object is not valid JSON")
		}
		failure = identifyJSON(f.data)
		locate = func() { failure.Field, failure.Reason = r.locateJSON(f.data) }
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
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		return ""
	}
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

var jsonKindNames = map[jsontext.Kind]string{
	'n': "null", 't': "boolean", 'f': "boolean", '"': "string", '0': "number", '{': "object", '[': "array",
}

func (r *reply) locateJSON(data []byte) (field, reason string) {
	defer func() { _ = recover() }() // This pass may reach an unmarshaler that the first did not.
	var into any = r.kind.New()
	if r.dynamic {
		into = new(map[string]any)
	}
	mismatch, ok := errors.AsType[*json.SemanticError](json.Unmarshal(bytes.Clone(data), into, kubernetesRules))
	if !ok || mismatch.GoType == nil {
		return "", ""
	}
	var path strings.Builder
	for token := range mismatch.JSONPointer.Tokens() {
		if token != "" && strings.Trim(token, "0123456789") == "" {
			path.WriteString("[" + printable(token) + "]")
		} else {
			path.WriteString("." + printable(token))
		}
	}
	found := "value"
	if name, ok := jsonKindNames[mismatch.JSONKind]; ok {
		found = name
	}
	return strings.TrimPrefix(path.String(), "."), fmt.Sprintf("the JSON %s is not a valid %v", found, mismatch.GoType)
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
