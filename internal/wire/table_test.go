package wire

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	goruntime "runtime"
	"slices"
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

// No watch waits here, so only the bounds can free anything.
func TestATableIsBoundedInBytes(t *testing.T) {
	const size = 256 << 10
	for name, c := range map[string]struct {
		stored, objects, mostMiB int
		workload                 func(n int) int
	}{
		"large objects come and go": {5000, 120, 10, func(n int) int { return n / 2 }},
		"a sorted first sync":       {-1, 400, 42, func(n int) int { return n / 2 }},
		"an unsorted first sync":    {-1, 300, 65, func(n int) int { return 9999 - n }},
	} {
		t.Run(name, func(t *testing.T) {
			s := typedPods(Options{Share: ShareParts, Table: NewTable(func() int { return c.stored })})
			objects := must(s.newObjectDecoder(asProtobuf))
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "####", Labels: map[string]string{"app": "####" + strings.Repeat("x", size)}}}
			data := must(pod.Marshal())
			name, label := data[bytes.IndexByte(data, '#'):], data[bytes.LastIndex(data, []byte("####")):]
			var labels []weak.Pointer[byte]
			for n := range c.objects {
				copy(label, name[:copy(name, fmt.Sprintf("%04d", c.workload(n)))])
				labels = append(labels, labelOf(must(objects.decode(data, roleItem))))
			}
			if alive := countAlive(slices.Compact(labels)) * size >> 20; alive > c.mostMiB {
				t.Errorf("the table alone keeps %d MiB alive", alive)
			}
			goruntime.KeepAlive(objects)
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

func TestTheTimerRunsOnlyWhileAWatchWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := typedPods(Options{})
		table := s.options.Table
		send, endFirst := openWatch(t, s, asProtobuf)
		_, endSecond := openWatch(t, s, asProtobuf)
		gone := []weak.Pointer[byte]{labelOf(send(labelled(1, 1, 100)))}
		endFirst()
		time.Sleep(releaseEvery + time.Second)
		if countAlive(gone) > 0 {
			t.Error("the second watch did not keep the timer running")
		}
		if endSecond(); table.timer.Stop() {
			t.Error("the timer outlived the watches")
		}
	})
}

func TestAnIdleTableShrinksAndThenRests(t *testing.T) {
	eachTable(t, 5000, func(t *testing.T, s subject, mediaType string) {
		table := s.options.Table
		send, _ := openWatch(t, s, mediaType)
		for n := range 200 {
			send(labelled(n/2, n, 100))
		}
		time.Sleep(2*time.Minute + time.Second) // Not at a release, which would keep its entries alive through this collection.
		goruntime.GC()
		time.Sleep(10 * time.Minute)
		table.mu.Lock()
		defer table.mu.Unlock()
		if entries := table.strings.repeated.used + table.boxed.repeated.used + table.parts.repeated.used; entries > 20 {
			t.Errorf("the table has %d repeated entries", entries)
		}
		if table.timer.Stop() {
			t.Error("the timer still runs")
		}
	})
}

func TestALongUnsortedListStillSharesItsCommonStrings(t *testing.T) {
	s := typedPods(Options{})
	objects := must(s.newObjectDecoder(asProtobuf))
	const count = 14_000
	// Two strings with one place in the cache would push each other out every time.
	label := strings.Repeat("common", 10)
	for place := func(s string) uint32 { return placeOf([]byte(s)) % uint32(len(stringCache{}.plain)) }; place(label) == place("app"); {
		label += "x"
	}
	var pods []runtime.Object
	copies := map[weak.Pointer[byte]]bool{}
	for n := range count {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(99_999 - n), Labels: map[string]string{"app": label}}}
		pods = append(pods, must(objects.decode(must(pod.Marshal()), roleItem)))
		copies[labelOf(pods[n])] = true
	}
	// A name pushes the label out of the string cache about once in a thousand times.
	if len(copies) > count/100 {
		t.Errorf("the Pods have %d copies of their label", len(copies))
	}
	if entries := s.options.Table.strings.recent.used; entries > 2*checkEvery {
		t.Errorf("the table has %d names", entries)
	}
}
