package wire

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// MaxFrameBytes bounds one watch event or list item, and a whole list that is neither
// JSON nor protobuf. etcd stores 1.5 MiB by default, and JSON spends at most six bytes
// on each of them.
const MaxFrameBytes = 32 << 20

// After any of these, the rest of the reply cannot be trusted.
var (
	// ErrTruncated comes wrapped together with the read error, or with
	// io.ErrUnexpectedEOF. Asking again may well succeed.
	ErrTruncated = errors.New("the reply was cut short")
	// ErrMalformed means that the reply is not what was asked for.
	ErrMalformed = errors.New("malformed reply")
	// ErrTooLarge means that a frame exceeds MaxFrameBytes.
	ErrTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxFrameBytes>>20)
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// ObjectError is about one object, which was framed correctly but cannot be
// decoded. Those after it can still be read.
type ObjectError struct {
	// Each of these is empty if it could not be read. An object with no Name
	// could be any object.
	Namespace, Name string
	UID             types.UID
	ResourceVersion string

	// Field is a path such as spec.containers[0].name, or empty if the fault is
	// with the whole object.
	Field string
	// Reason is the kind of mismatch. It never holds the field's value.
	Reason string
}

func (e *ObjectError) Error() string {
	if e.Field == "" {
		return fmt.Sprintf("cannot decode %s: %s", e.subject(), e.Reason)
	}
	return fmt.Sprintf("cannot decode %s: field %s: %s", e.subject(), e.Field, e.Reason)
}

func (e *ObjectError) subject() string {
	switch {
	case e.Name == "":
		return "an object"
	case e.Namespace == "":
		return "object " + printable(e.Name)
	default:
		return "object " + printable(e.Namespace) + "/" + printable(e.Name)
	}
}

// printable makes a name from a reply fit for a log line.
func printable(name string) string {
	const longest = 320 // A label key, with its prefix.
	if len(name) > longest {
		name = name[:longest] + "..."
	}
	quoted := fmt.Sprintf("%q", name)
	return strings.TrimSuffix(quoted[1:], `"`)
}
