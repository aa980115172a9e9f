package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// These kinds are shaped like those of aggregated API servers, which the built-in ones are not.

type (
	// group has a generated Unmarshal, which calls hand-written ones. Users is as in OpenShift's Group.
	group struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
		Users             names  `json:"users" protobuf:"bytes,2,rep,name=users"`
		One               blob   `json:"one" protobuf:"bytes,3,opt,name=one"`
		Many              []blob `json:"many" protobuf:"bytes,4,rep,name=many"`
		Untagged          blob   `json:"untagged"`
		Parent            *group `json:"parent" protobuf:"bytes,6,opt,name=parent"`
	}
	names []string

	// blob holds on to the argument of its Unmarshal.
	blob struct{ Kept []byte }
	// handmade is a whole object that does so.
	handmade struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
		Kept              []byte
	}

	listHead struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
	}
	groupList struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
		Items           []group `json:"items" protobuf:"bytes,2,rep,name=items"`
	}
	// handmadeList has its items in field 3, whatever its tag says.
	handmadeList struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"metadata" protobuf:"bytes,1,opt,name=metadata"`
		Items           []handmade `json:"items" protobuf:"bytes,2,rep,name=items"`
	}

	renamedItems struct {
		listHead `json:",inline"`
		Items    []holder[renamedItemsSpec] `json:"things"`
	}
	untaggedItems struct {
		listHead `json:",inline"`
		Items    []*holder[untaggedItemsSpec]
	}
	renamedMetadata struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"page"`
		Items           []holder[renamedMetadataSpec] `json:"items"`
	}
	// reversingList unmarshals itself.
	reversingList struct {
		listHead `json:",inline"`
		Items    []holder[reversingSpec] `json:"items"`
	}
	// A scheme wants a Go type of its own for each kind.
	renamedItemsSpec    string
	untaggedItemsSpec   string
	renamedMetadataSpec string
	reversingSpec       string
)

func (g *group) DeepCopyObject() runtime.Object           { return new(*g) }
func (h *handmade) DeepCopyObject() runtime.Object        { return new(*h) }
func (l *groupList) DeepCopyObject() runtime.Object       { return new(*l) }
func (l *handmadeList) DeepCopyObject() runtime.Object    { return new(*l) }
func (l *renamedItems) DeepCopyObject() runtime.Object    { return new(*l) }
func (l *untaggedItems) DeepCopyObject() runtime.Object   { return new(*l) }
func (l *renamedMetadata) DeepCopyObject() runtime.Object { return new(*l) }
func (l *reversingList) DeepCopyObject() runtime.Object   { return new(*l) }

func (g *group) Reset()        { *g = group{} }
func (h *handmade) Reset()     { *h = handmade{} }
func (l *groupList) Reset()    { *l = groupList{} }
func (l *handmadeList) Reset() { *l = handmadeList{} }

func addCustomKinds(s *runtime.Scheme) {
	for name, types := range map[string]shapeCase{
		"Group":           {&group{}, &groupList{}},
		"Handmade":        {&handmade{}, &handmadeList{}},
		"RenamedItems":    {&holder[renamedItemsSpec]{}, &renamedItems{}},
		"UntaggedItems":   {&holder[untaggedItemsSpec]{}, &untaggedItems{}},
		"RenamedMetadata": {&holder[renamedMetadataSpec]{}, &renamedMetadata{}},
		"Reversing":       {&holder[reversingSpec]{}, &reversingList{}},
	} {
		s.AddKnownTypeWithName(shapesVersion.WithKind(name), types.object)
		s.AddKnownTypeWithName(shapesVersion.WithKind(name+"List"), types.list)
	}
}

func (l *reversingList) UnmarshalJSON(data []byte) error {
	type plain reversingList
	err := json.Unmarshal(data, (*plain)(l))
	slices.Reverse(l.Items)
	return err
}

func (b *blob) Unmarshal(data []byte) error { b.Kept = data; return nil }

func (n *names) Unmarshal(data []byte) error {
	for entry := range protoEntries(data) {
		if entry.number == 1 {
			*n = append(*n, string(entry.value))
		}
	}
	return nil
}

func (h *handmade) Unmarshal(data []byte) error {
	h.Kept = data
	return h.ObjectMeta.Unmarshal(protoField(data, 1))
}

func (l *handmadeList) Unmarshal(data []byte) (err error) {
	for entry := range protoEntries(data) {
		if entry.number == 3 {
			l.Items = append(l.Items, handmade{})
			err = errors.Join(err, l.Items[len(l.Items)-1].Unmarshal(entry.value))
		}
	}
	return errors.Join(err, l.ListMeta.Unmarshal(protoField(data, 1)))
}

// entry encodes a length-delimited field.
func entry(number protowire.Number, value ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(value, "")))
}

// protoReplies wraps messages as a list with its items in some field, and as a watch.
func protoReplies(s subject, itemsField protowire.Number, messages ...string) (listed, watched []byte) {
	wrap := func(suffix, body string) []byte {
		return encode(asProtobuf, &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: s.apiVersion, Kind: s.kind.GroupVersionKind.Kind + suffix}, Raw: []byte(body)})
	}
	list := entry(1, entry(2, "7"))
	for _, message := range messages {
		list += entry(itemsField, message)
		watched = append(watched, event(asProtobuf, watch.Added, wrap("", message))...)
	}
	return wrap("List", list), watched
}

func TestHandWrittenUnmarshalersEqualClientGo(t *testing.T) {
	if protoPlanFor(reflect.TypeFor[group]()) == nil {
		t.Fatal("group is not taken for generated code")
	}
	for _, c := range []struct {
		name, kind string
		itemsField protowire.Number
		message    string
	}{
		{"an empty named slice", "Group", 2, entry(2)},
		{"one with only an unknown field", "Group", 2, entry(2, entry(9))},
		{"a field keeps its argument", "Group", 2, entry(3, "one")},
		{"an element does", "Group", 2, entry(4, "a") + entry(4, "b")},
		{"a field that no plan reads does", "Group", 2, entry(5, "untagged")},
		{"one does where fields are out of order", "Group", 2, entry(4, "a") + entry(3, "one")},
		{"the object does", "Handmade", 3, entry(1, entry(1, "a"))},
	} {
		t.Run(c.name, func(t *testing.T) {
			for share := range ShareParts + 1 {
				s := typed(shapesVersion.WithKind(c.kind), Options{Share: share})
				listed, watched := protoReplies(s, c.itemsField, c.message, c.message)
				s.agreeOnAll(t, asProtobuf, 2, listed, watched)
			}
		})
	}
}

func TestUnusualListTypesEqualClientGo(t *testing.T) {
	const page, items = `{"resourceVersion":"7","continue":"next"}`, `[{"spec":"a"},{"spec":"b"}]`
	for kind, members := range map[string]string{
		"RenamedItems":    `"metadata":` + page + `,"things":` + items,
		"UntaggedItems":   `"metadata":` + page + `,"Items":` + items,
		"RenamedMetadata": `"items":` + items + `,"page":` + page,
		"Reversing":       `"metadata":` + page + `,"items":` + items,
	} {
		t.Run(kind, func(t *testing.T) {
			listed := fmt.Appendf(nil, `{"kind":"%sList","apiVersion":%q,%s}`, kind, shapesVersion, members)
			if got := typed(shapesVersion.WithKind(kind), Options{}).agreeOnList(t, asJSON, listed); len(got.Events) != 2 || got.Meta.Continue != "next" {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAListThatItsTypeDecodesHasALimitForEachItem(t *testing.T) {
	const limit = 64 << 10
	for _, c := range []struct {
		kind, mediaType string
		list            func(s subject, padding ...string) []byte
	}{
		{"Handmade", asProtobuf, func(s subject, padding ...string) []byte {
			for i := range padding {
				padding[i] = entry(1, entry(1, fmt.Sprint("item-", i))) + entry(2, padding[i])
			}
			listed, _ := protoReplies(s, 3, padding...)
			return listed
		}},
		{"Reversing", asJSON, func(_ subject, padding ...string) []byte {
			for i := range padding {
				padding[i] = fmt.Sprintf(`{"metadata":{"name":"item-%d"},"spec":%q}`, i, padding[i])
			}
			return fmt.Appendf(nil, `{"kind":"ReversingList","apiVersion":%q,"items":[%s]}`, shapesVersion, strings.Join(padding, ","))
		}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			s, fits := typed(shapesVersion.WithKind(c.kind), Options{}), strings.Repeat("x", limit-100)
			s.limit = limit
			if got := s.agreeOnList(t, c.mediaType, c.list(s, fits, fits, fits)); len(got.Events) != 3 {
				t.Errorf("got %d items; error: %v", len(got.Events), got.err)
			}
			body := bytes.NewReader(c.list(s, "", strings.Repeat(fits, 20)))
			if err := s.list(c.mediaType, body).err; !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "object item-1 is") {
				t.Errorf("got %v", err)
			}
			if taken := must(body.Seek(0, io.SeekCurrent)); taken > 2*limit {
				t.Errorf("read %d bytes", taken)
			}
		})
	}
}

// The rest stands in for the output of go-to-protobuf, which a plan knows by the name of its file.
//
//line /generated.pb.go:1
func (g *group) Unmarshal(data []byte) (err error) {
	for len(data) > 0 && err == nil {
		tag, value, _, size := cutEntry(data)
		if data = data[size:]; size == 0 || protowire.Type(tag&7) != protowire.BytesType {
			return io.ErrUnexpectedEOF
		}
		switch tag >> 3 {
		case 1:
			err = g.ObjectMeta.Unmarshal(value)
		case 2:
			if g.Users == nil {
				g.Users = names{}
			}
			err = g.Users.Unmarshal(value)
		case 3:
			err = g.One.Unmarshal(value)
		case 4:
			g.Many = append(g.Many, blob{})
			err = g.Many[len(g.Many)-1].Unmarshal(value)
		case 5:
			err = g.Untagged.Unmarshal(value)
		case 6:
			if g.Parent == nil {
				g.Parent = &group{}
			}
			err = g.Parent.Unmarshal(value)
		}
	}
	return err
}

func (l *groupList) Unmarshal(data []byte) (err error) {
	for entry := range protoEntries(data) {
		if entry.number == 2 {
			l.Items = append(l.Items, group{})
			err = errors.Join(err, l.Items[len(l.Items)-1].Unmarshal(entry.value))
		}
	}
	return errors.Join(err, l.ListMeta.Unmarshal(protoField(data, 1)))
}
