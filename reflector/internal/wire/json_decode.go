package wire

import (
	"bytes"
	"encoding"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	serializerjson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// kubernetesRules are encoding/json's, but case-sensitive. Its way of reporting
// errors is left out, because that costs a pass over the input.
var kubernetesRules = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	json.MatchCaseInsensitiveNames(false),
	jsonv1.ReportErrorsWithLegacySemantics(false),
)

// jsonDecoder is the fast decoder, with what it reuses from object to object.
type jsonDecoder struct {
	options           json.Options
	dropManagedFields bool
	input             bytes.Buffer
	tokens            jsontext.Decoder
	strings           stringCache
}

func newJSONDecoder(shape jsonShape, options Options) *jsonDecoder {
	d := &jsonDecoder{dropManagedFields: options.DropManagedFields}
	custom := []*json.Unmarshalers{
		json.UnmarshalFromFunc(d.unmarshalStringMap),
		json.UnmarshalFromFunc(unmarshalTime),
	}
	if options.DropManagedFields {
		custom = append(custom, json.UnmarshalFromFunc(skipManagedFields))
	}
	if shape.hasAny {
		custom = append(custom, json.UnmarshalFromFunc(func(_ *jsontext.Decoder, into *any) (err error) {
			*into, err = d.readAny(false)
			return err
		}))
	}
	if shape.mayAlias {
		custom = append(custom, json.UnmarshalFromFunc(unmarshalCopy), json.UnmarshalFromFunc(unmarshalTextCopy))
	}
	d.options = json.JoinOptions(kubernetesRules, json.WithUnmarshalers(json.JoinUnmarshalers(custom...)))
	return d
}

// start points the decoder at data. It reads a bytes.Buffer in place.
func (d *jsonDecoder) start(data []byte) {
	d.input = *bytes.NewBuffer(data)
	d.tokens.Reset(&d.input, d.options)
}

// decode fills in object, and tells whether it could.
func (d *jsonDecoder) decode(data []byte, object runtime.Object) bool {
	d.start(data)
	var err error
	if dynamic, ok := object.(*unstructured.Unstructured); ok {
		var content any
		content, err = d.readAny(d.dropManagedFields)
		if dynamic.Object, ok = content.(map[string]any); !ok {
			err = errors.ErrUnsupported
		}
	} else {
		err = json.UnmarshalDecode(&d.tokens, object)
	}
	whole := d.tokens.InputOffset() == int64(len(data))
	d.start(nil) // Lets go of the read buffer.
	return err == nil && whole
}

func skipManagedFields(tokens *jsontext.Decoder, _ *[]metav1.ManagedFieldsEntry) error {
	if tokens.StackDepth() != 2 || tokens.StackPointer() != "/metadata/managedFields" {
		return errors.ErrUnsupported
	}
	_, err := tokens.ReadValue()
	return err
}

func unmarshalCopy(tokens *jsontext.Decoder, into json.Unmarshaler) error {
	value, err := tokens.ReadValue()
	if err != nil {
		return err
	}
	return into.UnmarshalJSON(value.Clone())
}

func unmarshalTextCopy(tokens *jsontext.Decoder, into encoding.TextUnmarshaler) error {
	if tokens.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	text, err := tokens.ReadToken()
	if err != nil {
		return err
	}
	return into.UnmarshalText([]byte(text.String()))
}

func (r *reply) decodeJSON(data []byte, role role) (runtime.Object, error) {
	if r.dynamic {
		return r.decodeUnstructured(data, role)
	}
	object := r.kind.New()
	if !r.json().stockOnly && r.fastJSON().decode(data, object) {
		if role == roleItem {
			return object, nil
		}
		if said, ok := object.GetObjectKind().(*metav1.TypeMeta); ok &&
			said.Kind != "" && said.Kind == r.kind.GroupVersionKind.Kind && said.APIVersion == r.apiVersion {
			*said = metav1.TypeMeta{}
			return object, nil
		}
	}
	if role == roleEvent {
		return r.decodeStock(data)
	}
	object = r.kind.New()
	return object, utiljson.Unmarshal(bytes.Clone(data), object)
}

func (r *reply) fastJSON() *jsonDecoder {
	if r.fast == nil {
		r.fast = newJSONDecoder(r.json(), r.options)
	}
	return r.fast
}

func (r *reply) decodeUnstructured(data []byte, role role) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	if !r.fastJSON().decode(data, object) {
		object.Object = map[string]any{}
		if err := utiljson.Unmarshal(data, &object.Object); err != nil {
			return nil, err
		}
	}
	if role == roleItem {
		if object.GetKind() == "" && object.GetAPIVersion() == "" {
			object.SetKind(strings.TrimSuffix(r.list.Kind, "List"))
			object.SetAPIVersion(r.list.APIVersion)
		}
		return object, nil
	}
	kind := object.GroupVersionKind()
	if kind.Kind != "" && kind.Version == "" {
		// The dynamic client would accept the key in another letter case.
		if loose, err := serializerjson.DefaultMetaFactory.Interpret(data); err == nil {
			kind = *loose
		}
	}
	switch {
	case kind.Kind == "" || kind.Version == "":
		return nil, errNoKind
	case kind == schema.GroupVersionKind{Version: "v1", Kind: "Status"}:
		return nil, kindError("it is a Status")
	}
	return object, nil
}
