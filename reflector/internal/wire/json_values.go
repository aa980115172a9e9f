package wire

import (
	"bytes"
	"errors"
	"hash/maphash"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// stringCache lets objects share their recurring strings, which saves both
// allocations and live heap. A new string replaces the one in its slot.
type stringCache [1024]string

func (c *stringCache) get(text []byte) string {
	const longest = 128
	if len(text) > longest {
		return string(text)
	}
	slot := &c[maphash.Bytes(fingerprintSeed, text)%uint64(len(c))]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}

var errNotString = errors.New("not a string")

func (d *jsonDecoder) readString() (string, error) {
	quoted, err := d.tokens.ReadValue()
	if err != nil {
		return "", err
	}
	if quoted[0] != '"' {
		return "", errNotString
	}
	if text := quoted[1 : len(quoted)-1]; isVerbatim(text) {
		return d.strings.get(text), nil
	}
	// The only error left is invalid UTF-8, which is replaced as client-go does.
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return d.strings.get(text), nil
}

func isVerbatim(text []byte) bool {
	return bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text)
}

// unmarshalStringMap spares the commonest map reflection, and growth.
func (d *jsonDecoder) unmarshalStringMap(tokens *jsontext.Decoder, into *map[string]string) error {
	if *into != nil || tokens.PeekKind() != '{' {
		return errors.ErrUnsupported
	}
	if _, err := tokens.ReadToken(); err != nil {
		return err
	}
	texts := make([]string, 0, 128)
	for tokens.PeekKind() != '}' {
		text, err := d.readString()
		if err != nil {
			return err
		}
		texts = append(texts, text)
	}
	if _, err := tokens.ReadToken(); err != nil {
		return err
	}
	*into = make(map[string]string, len(texts)/2)
	for i := 0; i < len(texts); i += 2 {
		(*into)[texts[i]] = texts[i+1]
	}
	return nil
}

// unmarshalTime spares a timestamp the second decoder that its method starts.
func unmarshalTime(tokens *jsontext.Decoder, into *metav1.Time) error {
	value, err := tokens.ReadValue()
	if err != nil {
		return err
	}
	if value[0] == '"' {
		if parsed, err := time.Parse(time.RFC3339, string(value[1:len(value)-1])); err == nil {
			into.Time = parsed.Local()
			return nil
		}
	}
	return into.UnmarshalJSON(value)
}

// readAny reads a value as Kubernetes does into an interface: a number is an
// int64 if it can be. With lean set, it leaves out metadata.managedFields.
func (d *jsonDecoder) readAny(lean bool) (any, error) {
	switch d.tokens.PeekKind() {
	case '{':
		return d.readObject(lean)
	case '[':
		return d.readArray()
	case '"':
		return d.readString()
	}
	value, err := d.tokens.ReadValue()
	switch {
	case err != nil:
		return nil, err
	case value[0] == 'n':
		return nil, nil
	case value[0] == 't', value[0] == 'f':
		return value[0] == 't', nil
	}
	if !bytes.ContainsAny(value, ".eE") {
		if integer, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return integer, nil
		}
	}
	return strconv.ParseFloat(string(value), 64)
}

func (d *jsonDecoder) readObject(lean bool) (map[string]any, error) {
	if _, err := d.tokens.ReadToken(); err != nil {
		return nil, err
	}
	object := map[string]any{}
	for d.tokens.PeekKind() != '}' {
		key, err := d.readString()
		if err != nil {
			return nil, err
		}
		if lean && key == "managedFields" && d.tokens.StackDepth() == 2 {
			_, err = d.tokens.ReadValue()
		} else {
			object[key], err = d.readAny(lean && key == "metadata" && d.tokens.StackDepth() == 1)
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := d.tokens.ReadToken()
	return object, err
}

func (d *jsonDecoder) readArray() ([]any, error) {
	if _, err := d.tokens.ReadToken(); err != nil {
		return nil, err
	}
	array := []any{}
	for d.tokens.PeekKind() != ']' {
		element, err := d.readAny(false)
		if err != nil {
			return nil, err
		}
		array = append(array, element)
	}
	_, err := d.tokens.ReadToken()
	return array, err
}
