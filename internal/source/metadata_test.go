package source

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/safeinformer/safeinformer/scheme"
)

// oddList has its own names for its items and its metadata, as an aggregated API's list may.
type oddList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"page"`
	Items           []corev1.ConfigMap `json:"things"`
}

func (l *oddList) DeepCopyObject() runtime.Object { return new(*l) }

func TestMetadataIsFoundInAListWithItsOwnFieldNames(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"ConfigMapList","page":{"resourceVersion":"8"},"things":[{"metadata":{"name":"a"}}]}`)
	}))
	defer server.Close()
	registry, err := scheme.New(func(s *runtime.Scheme) error {
		s.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{})
		s.AddKnownTypeWithName(corev1.SchemeGroupVersion.WithKind("ConfigMapList"), &oddList{})
		metav1.AddToGroupVersion(s, corev1.SchemeGroupVersion)
		return nil
	})
	must(t, err)
	restClient, err := rest.RESTClientFor(&rest.Config{
		Host: server.URL, APIPath: "/api",
		ContentConfig: rest.ContentConfig{GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: registry.Codecs()},
	})
	must(t, err)
	source, err := FromTypedClient(gentype.NewClientWithList("configmaps", restClient, registry.ParameterCodec(), "ns",
		func() *corev1.ConfigMap { return &corev1.ConfigMap{} }, func() *oddList { return &oddList{} }), TypedClientOptions{Registry: registry})
	must(t, err)

	var names string
	position, err := source.ListMetadata(t.Context(), metav1.ListOptions{}, func(p Payload) error {
		obj, err := p.Decode()
		must(t, err)
		names += obj.(metav1.Object).GetName()
		return nil
	})
	if err != nil || names != "a" || position.ResourceVersion != "8" {
		t.Errorf("got the objects %q at version %q, and %v", names, position.ResourceVersion, err)
	}
}
