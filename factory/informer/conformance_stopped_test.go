package informer_test

import (
	"fmt"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

type namedHandler struct{ *apitest.Recorder }

func (namedHandler) String() string { return "gardener" }

// Programs match these texts, since client-go has no error value for them.
func TestAnInformerThatHasStoppedForGoodRefusesInClientGosWords(t *testing.T) {
	for name, use := range map[string]func(*subject){
		"alone":   func(*subject) {},
		"typed":   (*subject).typed,
		"dynamic": func(s *subject) { s.dynamic(cacti, "") },
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(s *subject) {
				use(s)
				s.run()() // This shuts a factory down.
				_, err := s.AddEventHandler(namedHandler{})
				apitest.Equal(s.T, "errors", []string{fmt.Sprint(err), fmt.Sprint(s.AddIndexers(cache.Indexers{"water": byWater}))},
					"handler gardener was not added to shared informer because it has stopped already",
					"indexer was not added because it has stopped already")
			})
		})
	}
}
