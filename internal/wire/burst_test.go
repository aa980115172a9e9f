package wire

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// tableInBurst returns a table that has decoded enough objects to use every cache and short cut.
func tableInBurst(t *testing.T) *Table {
	table := NewTable(func() int { return -1 })
	objects, data := must(typedPods(Options{Table: table}).newObjectDecoder(asProtobuf)), must(replica(1, 1).Marshal())
	for range 1000 {
		must(objects.decode(data, roleItem))
	}
	if table.spareCaches[0].longestNotWorthFinding() == 0 {
		t.Fatal("that was no burst")
	}
	return table
}

func TestEveryKindDecodesAlikeInABurst(t *testing.T) {
	table := tableInBurst(t)
	for i, kind := range apiKinds() {
		s := typed(kind, Options{Share: Sharing(i % 3), Table: table})
		object := randomObjects(int64(i), s.kind.New)[1]
		for _, mediaType := range []string{asJSON, asProtobuf} {
			if _, ok := object.(protoMessage); ok || mediaType == asJSON {
				listed, _ := replies(mediaType, kind, s.kind.NewList(), object, object)
				s.agreeOnList(t, mediaType, listed)
			}
		}
	}
}

func TestEqualQuantitiesHaveNoDigitsInCommon(t *testing.T) {
	texts := []string{"0", "1", "100m", "1.5Gi", "1e3", "12Ei", "1e30", "0.1n", "123456789012345678901234567890", "-7"}
	for n := range 200 { // More than a cache has.
		texts = append(texts, fmt.Sprint(n, "Mi"))
	}
	table := tableInBurst(t)
	for _, text := range texts {
		for _, mediaType := range []string{asJSON, asProtobuf} {
			data := []byte(`"` + text + `"`)
			if mediaType == asProtobuf {
				data = append([]byte{0x0a, byte(len(text))}, text...)
			}
			for range 3 {
				in := table.begin(ShareStrings, false)
				got, ok := in.quantity(data, mediaType == asJSON)
				table.end(&in, len(data))
				if want := resource.MustParse(text); !ok || !reflect.DeepEqual(want, got) {
					t.Fatalf("%s in %s gave %#v, want %#v", text, mediaType, got, want)
				}
				got.Add(resource.MustParse("1")) // This writes to its digits.
			}
		}
	}
}

func TestTimesReadAsByTheirOwnMethod(t *testing.T) {
	for _, data := range []string{
		"", "\x08", "\x08\x00", "\x08\x01\x10\x00", "\x08\x01\x10\x05", "\x10\x00", "\x08\x01\x10", "\x08\x01\x08\x02", "\x08\x01\x10\x00\x08\x02",
		"\x08\x80\x92\xb8\xc3\x98\xfe\xff\xff\xff\x01\x10\x00", "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
	} {
		var want, got metav1.Time
		same(t, fmt.Sprintf("whether %q is valid", data), want.Unmarshal([]byte(data)) == nil, readProtoTime(&got, []byte(data)))
		same(t, fmt.Sprintf("the time in %q", data), want, got)
	}
}

func TestShortStringsAreSharedAgainAfterABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send, _ := openWatch(t, typedPods(Options{Table: NewTable(func() int { return 5000 })}), asProtobuf)
		send(labelled(1, 1, 20))
		first := send(labelled(1, 2, 20))
		for n := range 1000 {
			send(labelled(2+n, n, 20))
		}
		time.Sleep(releaseEvery + time.Second)
		if later := send(labelled(1, 3, 20)); labelOf(later) != labelOf(first) {
			t.Error("a Pod has its own copy of a stored one's label")
		}
	})
}

// onWait calls a function where a watch would wait for its server.
type onWait func()

func (f onWait) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnIdleWatchKeepsNoBytesOfItsLastEvent(t *testing.T) {
	const password = "hunter2"
	kind := corev1.SchemeGroupVersion.WithKind("Secret")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"applied": strings.Repeat(`"`+password+`"`, 500)}}}
	secret.SetGroupVersionKind(kind)
	for _, mediaType := range []string{asJSON, asProtobuf} {
		var stream *Stream
		waits := 0
		deleted := bytes.NewReader(event(mediaType, watch.Deleted, encode(mediaType, secret)))
		stream = must(typed(kind, Options{}).Stream(io.MultiReader(deleted, onWait(func() {
			held := bytes.Clone(stream.framer.in.buffer)
			if d := stream.objects.fastJSON; d != nil {
				held = append(held, d.unescaped[:cap(d.unescaped)]...)
			}
			if waits++; bytes.Contains(held, []byte(password)) {
				t.Errorf("a buffer still has the Secret in %s", mediaType)
			}
		})), mediaType))
		_, frame, err := stream.Next()
		must(0, err)
		must(frame.Decode())
		if _, _, err := stream.Next(); err == nil || waits != 1 {
			t.Errorf("after %d waits the error is %v", waits, err)
		}
	}
}
