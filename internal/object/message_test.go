package object

import (
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// service embeds a protobuf message, as Istio's types do.
type service struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              apipb.Api `json:"spec"`
}

func TestAReaderThatMarshalsAMessageMakesNoDifference(t *testing.T) {
	item := func(kind, method string) Record {
		obj := &service{TypeMeta: metav1.TypeMeta{Kind: kind}}
		obj.Spec.Methods = []*apipb.Method{{Name: method}}
		return Record{Object: obj}
	}
	stored := item("", "Get")
	var reader sync.WaitGroup
	reader.Go(func() {
		if _, err := proto.Marshal(&stored.Object.(*service).Spec); err != nil {
			t.Error(err)
		}
	})
	meanwhile := stored.Same(item("Service", "Get"))
	reader.Wait()
	if !meanwhile || !stored.Same(item("Service", "Get")) {
		t.Error("an equal object counts as changed")
	}
	if stored.Same(item("", "Put")) {
		t.Error("a changed object counts as equal")
	}
}
