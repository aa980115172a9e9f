package informer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	featurestesting "k8s.io/client-go/features/testing"

	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/scheme"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// keysAfter lists a=1 and then sends events.
func (s *subject) keysAfter(events string) string {
	s.answer(replies{apitest.StreamedList: unsupported, apitest.Watch: open(events)})
	s.run()
	return fmt.Sprint(s.keys())
}

func TestDifferencesInDecoding(t *testing.T) {
	t.Run("an empty global scheme", func(t *testing.T) {
		defer func(was runtime.Scheme) { *scheme.Scheme = was }(*scheme.Scheme)
		*scheme.Scheme = *runtime.NewScheme()
		difference{"Decoding, on a real clientset", "[]", "[desert/a]"}.check(t, func(s *subject) string {
			s.typed()
			s.run()
			return fmt.Sprint(s.keys())
		})
	})
	for _, key := range []string{`"KIND":"Greenhouse"`, `"APIVERSION":"weather.example.com/v1"`} {
		t.Run(key, func(t *testing.T) {
			difference{"A key that differs from `kind` or `apiVersion` only by letter case, beside the right one", "[desert/a]", "[desert/a desert/b]"}.check(t, func(s *subject) string {
				s.typed()
				return s.keysAfter(added(cactusHeader+","+key, "b"))
			})
		})
	}
	t.Run("letter case in metadata", func(t *testing.T) {
		difference{"Letter case, when a server sends whole objects to a metadata informer", "map[water:odd]", "map[]"}.check(t, func(s *subject) string {
			s.metadata()
			s.server.Rewrite(func(reply []byte) []byte { return []byte(strings.ReplaceAll(string(reply), `"labels"`, `"Labels"`)) })
			s.answer(replies{apitest.StreamedList: unsupported})
			s.run()
			return fmt.Sprint(s.GetStore().List()[0].(metav1.Object).GetLabels())
		})
	})
	t.Run("a Status with no kind", func(t *testing.T) {
		difference{"An ERROR event whose Status names no kind", "undecodable: true, its message: false", "undecodable: false, its message: true"}.check(t, func(s *subject) string {
			s.typed()
			s.answer(replies{apitest.StreamedList: unsupported, apitest.Watch: open(string(apitest.Event(watch.Error, throttled.ErrStatus)))})
			log := strings.Join(s.runLogging(0)(), "\n")
			undecodable := strings.Contains(log, "unable to decode") // That error quotes the event.
			return fmt.Sprint("undecodable: ", undecodable, ", its message: ", strings.Contains(log, `: slow down"`))
		})
	})
	t.Run("whole objects in a metadata watch", func(t *testing.T) {
		difference{"A metadata watch that is sent whole objects", "[desert/a]", "[desert/a desert/b]"}.check(t, func(s *subject) string {
			s.metadata()
			return s.keysAfter(added(cactusHeader, "b"))
		})
	})
	for _, kind := range []string{"Status", "APIGroup"} {
		t.Run("a custom "+kind, func(t *testing.T) {
			difference{"A custom kind named `Status` or `APIGroup`, in a dynamic informer", "[desert/a desert/c]", "[desert/a desert/b desert/c]"}.check(t, func(s *subject) string {
				s.dynamic(cacti, metav1.NamespaceAll)
				return s.keysAfter(added(strings.Replace(cactusHeader, "Cactus", kind, 1), "b") + added(cactusHeader, "c"))
			})
		})
	}
	t.Run("a long list in YAML", func(t *testing.T) {
		// No parser reads the second document, which keeps the test quick.
		list := "apiVersion: garden.example.com/v1\nkind: CactusList\nitems:\n- metadata: {name: a}\n---\nnext: document\n" + strings.Repeat("\n", 32<<20)
		difference{"A list reply over 32 MiB in YAML", "[a], errors: 0", "[], errors: 1"}.check(t, func(s *subject) string {
			s.typed()
			s.answer(replies{apitest.StreamedList: unsupported, apitest.List: whole(runtime.ContentTypeYAML, list), apitest.Watch: open()})
			errs := s.reported()
			s.run()
			return fmt.Sprint(s.keys(), ", errors: ", len(errs()))
		})
	})
	for name, use := range map[string]func(*subject){
		"typed":   (*subject).typed,
		"dynamic": func(s *subject) { s.dynamic(cacti, metav1.NamespaceAll) },
	} {
		t.Run("CBOR, "+name, func(t *testing.T) {
			featurestesting.SetFeatureDuringTest(t, features.ClientsAllowCBOR, true)
			featurestesting.SetFeatureDuringTest(t, features.ClientsPreferCBOR, true)
			difference{"CBOR, if enabled", "accepted: true, synced: true", "accepted: false, synced: true"}.check(t, func(s *subject) string {
				use(s)
				s.run()
				time.Sleep(time.Second)
				accept := s.server.TakeRequests()[0].Header.Get("Accept")
				return fmt.Sprint("accepted: ", strings.Contains(accept, runtime.ContentTypeCBOR), ", synced: ", s.HasSynced())
			})
		})
	}
}
