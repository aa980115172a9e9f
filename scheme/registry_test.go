package scheme_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	weatherv1 "github.com/safeinformer/safeinformer/generate/example/apis/weather/v1"
	"github.com/safeinformer/safeinformer/scheme"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const cactusJSON = `{"apiVersion":"garden.example.com/v1","kind":"Cactus"}`

var (
	cactusKind   = gardenv1.SchemeGroupVersion.WithKind("Cactus")
	forecastKind = weatherv1.SchemeGroupVersion.WithKind("Forecast")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func garden(t *testing.T) *scheme.Registry {
	t.Helper()
	registry, err := scheme.New(gardenv1.AddToScheme)
	must(t, err)
	return registry
}

func TestASnapshotDoesNotFollowRegistrations(t *testing.T) {
	registry := garden(t)
	before := registry.Snapshot()
	must(t, registry.Register(weatherv1.AddToScheme))
	if after := registry.Snapshot(); before.Recognizes(forecastKind) || !after.Recognizes(forecastKind) || !after.Recognizes(cactusKind) {
		t.Errorf("before: %v, after: %v", before.PrioritizedVersionsAllGroups(), after.PrioritizedVersionsAllGroups())
	}
}

func TestAFailedRegistrationPublishesNothing(t *testing.T) {
	cause := errors.New("the cause")
	for want, fail := range map[string]func(*runtime.Scheme) error{
		"2 of 2: the cause": func(*runtime.Scheme) error { return cause },
		"panic: the cause":  func(*runtime.Scheme) error { panic(cause) },
		"is nil":            nil,
		"Double registration": func(s *runtime.Scheme) error {
			s.AddKnownTypeWithName(cactusKind, &gardenv1.Greenhouse{})
			return nil
		},
	} {
		registry := garden(t)
		before := registry.Snapshot()
		err := registry.Register(weatherv1.AddToScheme, fail)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, cause) != strings.Contains(want, "the cause") {
			t.Errorf("got %v, want %q", err, want)
		}
		if registry.Snapshot() != before || before.Recognizes(forecastKind) {
			t.Errorf("%s: something was published", want)
		}
		must(t, registry.Register(weatherv1.AddToScheme))
	}
}

func TestRegistrationsThatAddNoKindAreKept(t *testing.T) {
	registry := garden(t)
	for _, register := range []func(*runtime.Scheme) error{
		func(s *runtime.Scheme) error {
			s.AddTypeDefaultingFunc(&gardenv1.Cactus{}, func(obj any) { obj.(*gardenv1.Cactus).Spec.Water = 7 })
			return nil
		},
		func(s *runtime.Scheme) error {
			return s.AddConversionFunc(&gardenv1.Cactus{}, &gardenv1.Greenhouse{}, func(in, out any, _ conversion.Scope) error {
				out.(*gardenv1.Greenhouse).Spec.Temperature = in.(*gardenv1.Cactus).Spec.Water
				return nil
			})
		},
		weatherv1.AddToScheme,
	} {
		// Like every group's AddToScheme, these method values share one code pointer.
		builder := runtime.NewSchemeBuilder(register)
		must(t, registry.Register(builder.AddToScheme))
	}
	var cactus gardenv1.Cactus
	var greenhouse gardenv1.Greenhouse
	registry.Snapshot().Default(&cactus)
	must(t, registry.Snapshot().Convert(&cactus, &greenhouse, nil))
	if greenhouse.Spec.Temperature != 7 {
		t.Errorf("got %d, want the converted default, 7", greenhouse.Spec.Temperature)
	}
}

type vandal struct{ schema.GroupVersion }

func (v vandal) KindForGroupVersionKinds(kinds []schema.GroupVersionKind) (schema.GroupVersionKind, bool) {
	defer clear(kinds)
	return v.GroupVersion.KindForGroupVersionKinds(kinds)
}

func TestNothingHandedOutChangesASnapshot(t *testing.T) {
	source := runtime.NewScheme()
	must(t, gardenv1.AddToScheme(source))
	registry := scheme.From(source)
	fromSource := registry.Snapshot()
	var draft *runtime.Scheme
	must(t, registry.Register(func(s *runtime.Scheme) error { draft = s; return nil }))
	snapshot := registry.Snapshot()

	for _, s := range []*runtime.Scheme{source, draft, registry.Copy()} {
		must(t, weatherv1.AddToScheme(s))
		must(t, s.AddIgnoredConversionType(&gardenv1.Cactus{}, &gardenv1.Greenhouse{}))
		kinds, _, err := s.ObjectKinds(&gardenv1.Cactus{})
		must(t, err)
		clear(kinds)
	}
	kinds, _, err := snapshot.ObjectKinds(&gardenv1.Cactus{})
	must(t, err)
	clear(kinds)
	clear(snapshot.AllKnownTypes())
	clear(snapshot.KnownTypes(gardenv1.SchemeGroupVersion))
	clear(snapshot.PrioritizedVersionsAllGroups())
	clear(registry.Codecs().SupportedMediaTypes())
	_, err = snapshot.ConvertToVersion(&gardenv1.Cactus{}, vandal{gardenv1.SchemeGroupVersion})
	must(t, err)

	for _, s := range []*scheme.Snapshot{fromSource, snapshot} {
		kinds, _, err = s.ObjectKinds(&gardenv1.Cactus{})
		must(t, err)
		if !slices.Equal(kinds, []schema.GroupVersionKind{cactusKind}) || !s.Recognizes(cactusKind) ||
			s.Recognizes(forecastKind) || s.IsGroupRegistered(forecastKind.Group) ||
			s.Convert(&gardenv1.Cactus{}, &gardenv1.Greenhouse{}, nil) == nil {
			t.Errorf("the snapshot changed: kinds %v, versions %v", kinds, s.PrioritizedVersionsAllGroups())
		}
	}
	if got := registry.Codecs().SupportedMediaTypes()[0].MediaType; got != runtime.ContentTypeJSON {
		t.Errorf("the first media type is %q", got)
	}
}

func TestSnapshotHasTheReadMethodsOfScheme(t *testing.T) {
	// The Converter can be written to, and the model name is that of the Go type.
	notARead := regexp.MustCompile(`^(Add.*|Set.*|Converter|OpenAPIModelName)$`)
	signatures := func(receiver reflect.Type) map[string]string {
		found := map[string]string{}
		for method := range receiver.Methods() {
			if !notARead.MatchString(method.Name) {
				found[method.Name] = strings.Replace(method.Type.String(), receiver.String(), "", 1)
			}
		}
		return found
	}
	want := signatures(reflect.TypeFor[*runtime.Scheme]())
	if want["HasValidationFunc"] == "" { // On apimachinery v0.36 a snapshot has the signatures of v0.37.
		want["HasValidationFunc"] = "func(, runtime.Object) bool"
		for _, name := range []string{"Validate", "ValidateUpdate"} {
			want[name] = strings.Replace(want[name], "[]string", "map[string]bool", 1)
		}
	}
	if diff := cmp.Diff(want, signatures(reflect.TypeFor[*scheme.Snapshot]())); diff != "" {
		t.Errorf("(-Scheme +Snapshot):\n%s", diff)
	}
}

func TestCodecsFollowRegistrations(t *testing.T) {
	var registry scheme.Registry
	codecs, parameters := registry.Codecs(), registry.ParameterCodec()
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	encoder := codecs.EncoderForVersion(format.Serializer, gardenv1.SchemeGroupVersion)
	decoder := codecs.DecoderToVersion(format.StreamSerializer.Serializer, nil)

	want := &gardenv1.Cactus{Spec: gardenv1.CactusSpec{Water: 3}}
	if _, err := runtime.Decode(decoder, []byte(cactusJSON)); !runtime.IsNotRegisteredError(err) {
		t.Fatalf("before the registration: %v", err)
	}
	must(t, registry.Register(gardenv1.AddToScheme))

	encoded, err := runtime.Encode(encoder, want)
	must(t, err)
	got, err := runtime.Decode(decoder, encoded)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	values, err := parameters.EncodeParameters(&metav1.ListOptions{Limit: 5}, gardenv1.SchemeGroupVersion)
	must(t, err)
	var options metav1.ListOptions
	must(t, parameters.DecodeParameters(values, gardenv1.SchemeGroupVersion, &options))
	if options.Limit != 5 {
		t.Errorf("%v decoded to %+v", values, options)
	}
}

func TestConcurrentWritersLoseNothingAndReadersSeeWholeSnapshots(t *testing.T) {
	const writers, each = 4, 50
	registry := garden(t)
	format, _ := runtime.SerializerInfoForMediaType(registry.Codecs().SupportedMediaTypes(), runtime.ContentTypeJSON)
	pairs := schema.GroupVersion{Group: "pairs", Version: "v1"}
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				add := func(side string) func(*runtime.Scheme) error {
					return func(s *runtime.Scheme) error {
						s.AddKnownTypeWithName(pairs.WithKind(fmt.Sprint(side, w, "x", i)), &weatherv1.Forecast{})
						return nil
					}
				}
				if err := registry.Register(add("Left"), gardenv1.AddToScheme, add("Right")); err != nil {
					t.Error(err)
				}
			}
		})
		all.Go(func() {
			for range 10 * each {
				if n := len(registry.Snapshot().KnownTypes(pairs)); n%2 != 0 {
					t.Errorf("saw half a registration: %d kinds", n)
				}
				if _, err := runtime.Decode(format.Serializer, []byte(cactusJSON)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if n := len(registry.Snapshot().KnownTypes(pairs)); n != 2*writers*each {
		t.Errorf("got %d kinds, want %d", n, 2*writers*each)
	}
}

func TestReadersDoNotWaitForAWriter(t *testing.T) {
	registry := garden(t)
	must(t, registry.Register(weatherv1.AddToScheme, func(*runtime.Scheme) error {
		if registry.Snapshot().Recognizes(forecastKind) || !registry.Copy().Recognizes(cactusKind) {
			return errors.New("a reader saw the draft")
		}
		return nil
	}))
}

// Allocations stand in for time, which a test must not measure.
func TestRepeatedRegistrationIsFlat(t *testing.T) {
	repeats := 2000
	if os.Getenv("SOAK") != "" {
		repeats = 100_000
	}
	registry := garden(t)
	measure := func() (allocations float64, heap int64) {
		allocations = testing.AllocsPerRun(20, func() { must(t, registry.Register(gardenv1.AddToScheme)) })
		goruntime.GC()
		var stats goruntime.MemStats
		goruntime.ReadMemStats(&stats)
		return allocations, int64(stats.HeapAlloc)
	}
	allocationsBefore, heapBefore := measure()
	for range repeats {
		must(t, registry.Register(gardenv1.AddToScheme))
	}
	allocations, heap := measure()
	t.Logf("after %d registrations: %v to %v allocations each, heap %+d bytes", repeats, allocationsBefore, allocations, heap-heapBefore)
	if allocations > 1.1*allocationsBefore || heap-heapBefore > 256<<10 {
		t.Error("the cost grew")
	}
	goruntime.KeepAlive(registry)
}
