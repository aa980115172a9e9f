package apitest

import (
	"bytes"
	"encoding/json"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
)

// Object is an object of any kind, typed or unstructured.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind is a resource that a server can have, and the encoding of its replies.
type Kind struct {
	schema.GroupVersionKind
	Resource      string
	ClusterScoped bool
	// Protobuf is for built-in kinds only. Others are sent as JSON.
	Protobuf bool
}

// MediaType returns the content type of the kind's replies.
func (k Kind) MediaType() string {
	if k.Protobuf {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

// Event returns one frame of a watch. It sets the object's kind if it has none.
func (k Kind) Event(eventType watch.EventType, obj runtime.Object) []byte {
	if obj.GetObjectKind().GroupVersionKind().Empty() {
		obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	}
	if !k.Protobuf {
		return Event(eventType, obj)
	}
	event := metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: encodeProtobuf(obj)}}
	var framed bytes.Buffer
	sure(protobuf.LengthDelimitedFramer.NewFrameWriter(&framed).Write(sure(event.Marshal())))
	return framed.Bytes()
}

// expired returns the frame that ends a watch with a 410. As on a real server, it comes after an HTTP 200.
func (k Kind) expired() []byte {
	return k.Event(watch.Error, new(status(apierrors.NewResourceExpired("too old resource version"))))
}

// bookmark returns a bookmark, which may be the one that closes a streamed list.
func (k Kind) bookmark(version int, closing bool) []byte {
	var obj Object = &metav1.PartialObjectMetadata{} // In protobuf too, metadata is the first field of every kind.
	obj.SetResourceVersion(strconv.Itoa(version))
	if closing {
		obj.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	return k.Event(watch.Bookmark, obj)
}

func (k Kind) list(listMeta metav1.ListMeta, items []Object) []byte {
	kind := k.GroupVersion().WithKind(k.Kind + "List")
	if !k.Protobuf {
		return jsonList(kind, listMeta, items)
	}
	list, objects := sure(kubescheme.Scheme.New(kind)), make([]runtime.Object, len(items))
	for n, item := range items {
		objects[n] = item
	}
	sure(list, meta.SetList(list, objects))
	list.GetObjectKind().SetGroupVersionKind(kind)
	accessor := sure(meta.ListAccessor(list))
	accessor.SetResourceVersion(listMeta.ResourceVersion)
	accessor.SetContinue(listMeta.Continue)
	return encodeProtobuf(list)
}

func jsonList[T any](kind schema.GroupVersionKind, listMeta metav1.ListMeta, items []T) []byte {
	return encode(struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}{metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, listMeta, items})
}

func encode[T any](value T) []byte { return sure(json.Marshal(value)) }

func encodeProtobuf(obj runtime.Object) []byte {
	return sure(runtime.Encode(protobuf.NewSerializer(nil, nil), obj))
}

// sure panics on an error, which only a mistake in a test can cause.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
