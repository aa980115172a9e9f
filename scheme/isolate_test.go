package scheme_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/scheme"
)

// variables are those of a clientset's scheme package.
type variables struct {
	global     *runtime.Scheme
	codecs     serializer.CodecFactory
	parameters runtime.ParameterCodec
}

func newVariables(t *testing.T, options ...serializer.CodecFactoryOptionsMutator) *variables {
	global := runtime.NewScheme()
	metav1.AddToGroupVersion(global, metav1.Unversioned)
	must(t, gardenv1.AddToScheme(global))
	return &variables{global, serializer.NewCodecFactory(global, options...), runtime.NewParameterCodec(global)}
}

func (v *variables) isolate() *scheme.Registry {
	return scheme.Isolate(v.global, &v.codecs, &v.parameters)
}

// echo is a server that answers with the body of the request. It refuses one that names no kind.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	var named metav1.TypeMeta
	code := http.StatusOK
	if json.Unmarshal(body, &named) != nil || named.Kind == "" || r.URL.Query().Get("fieldManager") != "test" {
		code = http.StatusBadRequest
	}
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

// create makes the request that a typed client would, and fails unless it gets obj's name back.
func (v *variables) create(t *testing.T, version schema.GroupVersion, obj, into runtime.Object) {
	client, err := rest.RESTClientFor(&rest.Config{
		Transport: echo{}, QPS: -1,
		ContentConfig: rest.ContentConfig{GroupVersion: &version, NegotiatedSerializer: v.codecs.WithoutConversion()},
	})
	must(t, err)
	obj.(metav1.Object).SetName("sent")
	err = client.Post().Resource("things").VersionedParams(&metav1.CreateOptions{FieldManager: "test"}, v.parameters).Body(obj).Do(t.Context()).Into(into)
	if name := into.(metav1.Object).GetName(); err != nil || name != "sent" {
		t.Errorf("got the name %q and the error %v", name, err)
	}
	if kind := obj.GetObjectKind().GroupVersionKind(); !kind.Empty() {
		t.Errorf("the caller's object was left with the kind %v", kind)
	}
}

// The race detector is the check in this test.
func TestIsolatedCodecsDoNotReadTheGlobalScheme(t *testing.T) {
	v := newVariables(t)
	must(t, v.isolate().Register(weatherv1.AddToScheme))
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for range 100 {
			if err := gardenv1.AddToScheme(v.global); err != nil {
				t.Error(err)
			}
		}
	})
	for range 100 {
		v.create(t, gardenv1.SchemeGroupVersion, &gardenv1.Cactus{}, &gardenv1.Cactus{})
		v.create(t, weatherv1.SchemeGroupVersion, &weatherv1.Forecast{}, &weatherv1.Forecast{})
		for _, decoder := range []runtime.Decoder{v.codecs.UniversalDeserializer(), v.codecs.UniversalDecoder(gardenv1.SchemeGroupVersion)} {
			_, err := runtime.Decode(decoder, []byte(cactusJSON))
			must(t, err)
		}
		for _, format := range v.codecs.SupportedMediaTypes()[:2] { // JSON and YAML
			_, err := runtime.Decode(format.StrictSerializer, []byte(cactusJSON))
			must(t, err)
		}
		_, err := runtime.Encode(v.codecs.LegacyCodec(gardenv1.SchemeGroupVersion), &gardenv1.Cactus{})
		must(t, err)
	}
}

func TestAKindAddedToTheGlobalSchemeAfterIsolateWorks(t *testing.T) {
	v := newVariables(t)
	v.isolate()
	must(t, weatherv1.AddToScheme(v.global))
	v.create(t, weatherv1.SchemeGroupVersion, &weatherv1.Forecast{}, &weatherv1.Forecast{})

	manifest := []byte("apiVersion: " + weatherv1.SchemeGroupVersion.String() + "\nkind: Forecast\n")
	if obj, err := runtime.Decode(v.codecs.UniversalDeserializer(), manifest); err != nil || obj.GetObjectKind().GroupVersionKind() != forecastKind {
		t.Errorf("got %T and %v, want a Forecast", obj, err)
	}
	if _, err := runtime.Decode(v.codecs.UniversalDecoder(weatherv1.SchemeGroupVersion), manifest); err == nil || !strings.Contains(err.Error(), "scheme.Isolate") {
		t.Errorf("a codec that converts gave %v, want an error that names Isolate", err)
	}

	var options metav1.ListOptions
	must(t, v.parameters.DecodeParameters(map[string][]string{"limit": {"7"}}, weatherv1.SchemeGroupVersion, &options))
	if options.Limit != 7 {
		t.Errorf("got %+v", options)
	}
}

func TestALaterTypeIsWrittenAsItsKindWhateverItsTypeMetaSays(t *testing.T) {
	before, v := newVariables(t), newVariables(t)
	must(t, weatherv1.AddToScheme(before.global))
	must(t, v.isolate().Register(weatherv1.AddToScheme))
	for _, given := range []metav1.TypeMeta{{Kind: "Forecast"}, {APIVersion: "v1", Kind: "Forecast"}, {APIVersion: forecastKind.GroupVersion().String(), Kind: "forecast"}} {
		encode := func(v *variables) string {
			encoder, err := runtime.NewClientNegotiator(v.codecs.WithoutConversion(), weatherv1.SchemeGroupVersion).Encoder(runtime.ContentTypeJSON, nil)
			must(t, err)
			return runtime.EncodeOrDie(encoder, &weatherv1.Forecast{TypeMeta: given})
		}
		if got, want := encode(v), encode(before); got != want {
			t.Errorf("got %s, and without Isolate %s", got, want)
		}
	}
}

func TestAKnownTypeIsDecodedUnderALaterKind(t *testing.T) {
	v := newVariables(t)
	v.isolate()
	v.global.AddKnownTypes(schema.GroupVersion{Group: "desert.example.com", Version: "v1"}, &gardenv1.Cactus{})
	into := &gardenv1.Cactus{}
	data := []byte(`{"apiVersion":"desert.example.com/v1","kind":"Cactus","metadata":{"name":"a"}}`)
	if err := runtime.DecodeInto(v.codecs.SupportedMediaTypes()[0].Serializer, data, into); err != nil || into.Name != "a" {
		t.Errorf("got %+v and %v", into, err)
	}
}

func TestIsolateKeepsTheOptionsOfCodecsAndLeavesCopiesAlone(t *testing.T) {
	v := newVariables(t, serializer.EnableStrict)
	before := v.codecs
	must(t, v.isolate().Register(weatherv1.AddToScheme))
	misspelt := []byte(`{"apiVersion":"garden.example.com/v1","kind":"Cactus","spek":{}}`)
	if _, err := runtime.Decode(v.codecs.UniversalDeserializer(), misspelt); !runtime.IsStrictDecodingError(err) {
		t.Errorf("got %v, want a strict decoding error", err)
	}
	forecast := []byte(`{"apiVersion":"` + weatherv1.SchemeGroupVersion.String() + `","kind":"Forecast"}`)
	if _, err := runtime.Decode(before.SupportedMediaTypes()[0].Serializer, forecast); !runtime.IsNotRegisteredError(err) {
		t.Errorf("an earlier copy of the codecs gave %v", err)
	}
}

func TestASecondIsolateReturnsTheSameRegistry(t *testing.T) {
	if v := newVariables(t); v.isolate() != v.isolate() { //nolint:staticcheck // The first call changes v.
		t.Error("the registries differ")
	}
}

func TestIsolateLogsWhatItCannotCover(t *testing.T) {
	for want, call := range map[string]func(*testing.T, *variables) *scheme.Registry{
		"an argument is nil": func(_ *testing.T, v *variables) *scheme.Registry { return scheme.Isolate(v.global, nil, &v.parameters) },
		"not built on the scheme": func(t *testing.T, v *variables) *scheme.Registry {
			return scheme.Isolate(v.global, &newVariables(t).codecs, &v.parameters)
		},
		"ClientsAllowCBOR": func(t *testing.T, v *variables) *scheme.Registry {
			featuretesting.SetFeatureDuringTest(t, features.ClientsAllowCBOR, true)
			return v.isolate()
		},
	} {
		t.Run(want, func(t *testing.T) {
			var log strings.Builder
			klog.SetLoggerWithOptions(funcr.New(func(_, line string) { log.WriteString(line) }, funcr.Options{}), klog.ContextualLogger(true))
			defer klog.ClearLogger()
			if registry := call(t, newVariables(t)); !registry.Snapshot().Recognizes(cactusKind) {
				t.Error("the registry is not a copy of the scheme")
			}
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log has %q", &log)
			}
		})
	}
}
