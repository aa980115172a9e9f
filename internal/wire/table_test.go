package wire

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// labelled returns a Pod whose label has some length, and differs for each workload.
func labelled(workload, n, length int) *corev1.Pod {
	pod := replica(workload, n)
	pod.SetGroupVersionKind(podKind)
	pod.Labels["app"] = fmt.Sprintf("%0*d", length, workload)
	return pod
}

// labelOf returns the address of the bytes of that label.
func labelOf(object runtime.Object) weak.Pointer[byte] {
	var value string
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		value, _, _ = unstructured.NestedString(untyped.Object, "metadata", "labels", "app")
	} else {
		value = object.(metav1.Object).GetLabels()["app"]
	}
	return weak.Make((*byte)(reflect.ValueOf(value).UnsafePointer()))
}

func countAlive(labels []weak.Pointer[byte]) (alive int) {
	goruntime.GC()
	for _, label := range labels {
		if label.Value() != nil {
			alive++
		}
	}
	return alive
}

// openWatch returns a function that passes a Pod through a watch, which waits for more in between.
func openWatch(t *testing.T, s subject, mediaType string) (send func(*corev1.Pod) runtime.Object, end func()) {
	body, server := io.Pipe()
	stream, decoded := must(s.Stream(body, mediaType)), make(chan runtime.Object)
	go func() {
		defer close(decoded)
		for {
			_, frame, err := stream.Next()
			if err != nil {
				return
			}
			decoded <- must(frame.Decode())
		}
	}()
	end = func() {
		must(0, server.Close())
		<-decoded
	}
	t.Cleanup(end)
	return func(pod *corev1.Pod) runtime.Object {
		must(server.Write(event(mediaType, watch.Modified, encode(mediaType, pod))))
		return <-decoded
	}, end
}

// eachTable runs a test in a bubble, for each decoder and level of sharing, on a cache of some size.
func eachTable(t *testing.T, stored int, test func(t *testing.T, s subject, mediaType string)) {
	for _, share := range []Sharing{ShareManagedFields, ShareParts} {
		for _, way := range []struct {
			subject   func(Options) subject
			mediaType string
		}{{typedPods, asProtobuf}, {typedPods, asJSON}, {untyped, asJSON}} {
			s := way.subject(Options{Share: share, Table: NewTable(func() int { return stored })})
			t.Run(fmt.Sprintf("%s/%s/share=%d", s.name, way.mediaType, share), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, s, way.mediaType) })
			})
		}
	}
}

func typedPods(options Options) subject { return typed(podKind, options) }

func TestAnIdleTableHoldsOnlyWhatObjectsHave(t *testing.T) {
	eachTable(t, 5000, func(t *testing.T, s subject, mediaType string) {
		send, _ := openWatch(t, s, mediaType)
		var gone []weak.Pointer[byte]
		for n := range 101 { // The last comes only once.
			gone = append(gone, labelOf(send(labelled(n/2, n, 100))))
		}
		send(labelled(1000, 1, 100))
		stays, staysAlone := send(labelled(1000, 2, 100)), send(labelled(1001, 1, 100))

		time.Sleep(15 * time.Second)
		if alive := countAlive(gone); alive > 0 {
			t.Errorf("the labels of %d Pods that have gone are alive", alive)
		}
		time.Sleep(time.Hour)
		if labelOf(send(labelled(1000, 3, 100))) != labelOf(stays) || labelOf(send(labelled(1001, 2, 100))) != labelOf(staysAlone) {
			t.Error("a Pod no longer shares its label with a stored one")
		}
		goruntime.KeepAlive([]any{stays, staysAlone})
	})
}

func TestABusyTableLetsGoOfWhatHasGone(t *testing.T) {
	eachTable(t, 5000, func(t *testing.T, s subject, mediaType string) {
		send, _ := openWatch(t, s, mediaType)
		gone := []weak.Pointer[byte]{labelOf(send(labelled(1, 1, 100))), labelOf(send(labelled(1, 2, 100)))}
		for n := range 15 {
			time.Sleep(time.Second)
			send(labelled(2, n, 100))
		}
		if countAlive(gone) > 0 {
			t.Error("the label of Pods that have gone is alive")
		}
	})
}

// No time passes here, so only the bounds can free anything.
func TestATableIsBoundedInBytes(t *testing.T) {
	const workloads, size = 400, 100 << 10
	for name, c := range map[string]struct {
		eventType         watch.EventType
		stored, workloads int
		workload          func(n int) int
		most              int
	}{
		"large objects come and go": {watch.Modified, 5000, workloads, func(n int) int { return n / 2 }, 10 << 20},
		"a sorted list":             {watch.Added, -1, 2 * workloads, func(n int) int { return n / 2 }, 42 << 20},
		"an unsorted list":          {watch.Added, -1, 2 * workloads, func(n int) int { return 10_000 - n }, 65 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			s := typedPods(Options{Share: ShareParts, Table: NewTable(func() int { return c.stored })})
			var body bytes.Buffer
			stream := must(s.Stream(&body, asProtobuf))
			var labels []weak.Pointer[byte]
			for n := range 2 * c.workloads {
				pod := labelled(c.workload(n), n, 1)
				pod.Labels["app"] += strings.Repeat("x", size)
				body.Write(event(asProtobuf, c.eventType, encode(asProtobuf, pod)))
				_, frame, err := stream.Next()
				must(0, err)
				if label := labelOf(must(frame.Decode())); n == 0 || label != labels[len(labels)-1] {
					labels = append(labels, label)
				}
			}
			if alive := countAlive(labels) * size; alive > c.most {
				t.Errorf("the table alone keeps %d MiB alive", alive>>20)
			}
			goruntime.KeepAlive(stream)
		})
	}
}

// waiter is a field whose decoding waits.
type waiter struct{}

var waiterEntered, waiterMayLeave = make(chan struct{}), make(chan struct{})

func (*waiter) UnmarshalJSON([]byte) error {
	waiterEntered <- struct{}{}
	<-waiterMayLeave
	return nil
}

func TestTwoRepliesAreDecodedAtOnce(t *testing.T) {
	d := NewDecoder(runtime.NewClientNegotiator(codecs, shapesVersion), Kind{
		New:     func() runtime.Object { return &holder[waiter]{} },
		NewList: func() runtime.Object { return &holderList[waiter]{} },
	}, Options{Share: ShareParts})
	results := make(chan []string)
	for range 2 {
		go func() {
			names, _ := decodeAll(d, asJSON, []byte(`{"items":[{"metadata":{"name":"a-name"},"spec":1}]}`), nil)
			results <- names
		}()
	}
	// If one decode kept the other out, this would hang.
	<-waiterEntered
	<-waiterEntered
	for range 2 {
		waiterMayLeave <- struct{}{}
		same(t, "the names", []string{"a-name"}, <-results)
	}
}
