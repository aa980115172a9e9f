package population

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/api/equality"
)

func TestPodsAreReadHoweverTheyWereSaved(t *testing.T) {
	want := Deployments(3)
	list := func(items ...any) string {
		encoded, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
		if err != nil {
			t.Fatal(err)
		}
		return string(encoded) + "\n"
	}
	clean := list(want[0], want[1], want[2])
	inUTF16, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean))) // It takes a []uint16.
	inYAML := "kind: List\r\nitems:\r\n"
	for _, pod := range want {
		item, _ := json.Marshal(pod) // It has done so for clean.
		inYAML += "- " + string(item) + "\r\n"
	}
	for name, text := range map[string]string{
		"clean": clean, "marked": "\ufeff" + clean, "UTF-16": string(inUTF16), "two lists": list(want[2]) + list(want[0], want[1]),
		"YAML": inYAML,
	} {
		if got, err := parsePods([]byte(text)); err != nil || !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("%s: got %d Pods that differ, or the error %v", name, len(got), err)
		}
	}

	bare, service := want[0].DeepCopy(), want[0].DeepCopy()
	bare.ManagedFields, service.Kind = nil, "Service"
	for text, cause := range map[string]string{
		"": "no Pods", list(): "no Pods", clean[:len(clean)/2]: "cannot be read", "NAMESPACE NAME READY\n": "cannot be read", "\x1f\x8b\x08": "UTF-8",
		`{"kind":"Pod"}`: `"Pod"`, list(nil): "no name", list(service): "Service", clean + clean: "twice", list(bare): "managedFields",
	} {
		if _, err := parsePods([]byte(text)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%.40q: got the error %v, want one with %q", text, err, cause)
		}
	}
}
