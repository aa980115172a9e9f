package wire_test

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/internal/wire"
)

func ExampleDecoder_List() {
	body := `{"kind":"PodList","apiVersion":"v1","metadata":{"resourceVersion":"7"},"items":[
		{"metadata":{"name":"a"}},
		{"metadata":{"name":"b","generation":"secret"}},
		{"metadata":{"name":"c"}}]}`
	list, err := wire.NewMetadataDecoder(wire.Options{}).List(strings.NewReader(body), "application/json", func(frame wire.Frame) error {
		if object, err := frame.Decode(); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(object.(metav1.Object).GetName())
		}
		return nil
	})
	fmt.Println(list.ResourceVersion, err)
	// Output:
	// a
	// cannot decode object b: field metadata.generation: the JSON string is not a valid int64
	// c
	// 7 <nil>
}

func ExampleDecoder_Stream() {
	body := `{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a"}}}
		{"type":"DELETED","object":{"kind":"Pod","apiV`
	stream, err := wire.NewUnstructuredDecoder(wire.Options{}).Stream(strings.NewReader(body), "application/json")
	if err != nil {
		panic(err)
	}
	for {
		eventType, frame, err := stream.Next()
		if err != nil {
			fmt.Println(err)
			return
		}
		object, err := frame.Decode()
		fmt.Println(eventType, object.(metav1.Object).GetName(), err)
	}
	// Output:
	// ADDED a <nil>
	// the reply was cut short: unexpected EOF
}
