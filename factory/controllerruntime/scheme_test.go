package controllerruntime_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

// portlessWebhooks is a webhook server that only a test can reach.
type portlessWebhooks struct{ mux *http.ServeMux }

func (w *portlessWebhooks) Register(path string, hook http.Handler) { w.mux.Handle(path, hook) }
func (w *portlessWebhooks) WebhookMux() *http.ServeMux              { return w.mux }
func (*portlessWebhooks) NeedLeaderElection() bool                  { return false }
func (*portlessWebhooks) StartedChecker() healthz.Checker           { return healthz.Ping }
func (*portlessWebhooks) Start(context.Context) error               { return nil }

type watering struct{}

func (watering) Default(_ context.Context, cactus *gardenv1.Cactus) error {
	cactus.Spec.Water = 7
	return nil
}

func (g *garden) admit(m manager.Manager) string {
	review, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Object: runtime.RawExtension{Object: g.server.Cacti()[0]},
	}})
	must(g.T, err)
	request, reply := httptest.NewRequest(http.MethodPost, "/mutate-garden-example-com-v1-cactus", strings.NewReader(string(review))), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	m.GetWebhookServer().WebhookMux().ServeHTTP(reply, request)
	return reply.Body.String()
}

// The race detector is the judge. This also pins the package by which a builder's call is known.
func TestALateAddToSchemeRacesWithNothing(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.scheme = runtime.NewScheme()
		g.server.Intercept(acceptWrites)
		options := g.options()
		options.WebhookServer = &portlessWebhooks{mux: http.NewServeMux()}
		m := g.manager(options)
		must(g.T, gardenv1.AddToScheme(m.GetScheme()))
		must(g.T, builder.WebhookManagedBy(m, &gardenv1.Cactus{}).WithDefaulter(watering{}).Complete())
		g.start(m)

		var adding sync.WaitGroup
		defer adding.Wait()
		for range 3 {
			adding.Wait()
			adding.Go(func() {
				for range 20 {
					must(g.T, gardenv1.AddToScheme(m.GetScheme()))
				}
			})
			if reply := g.admit(m); !strings.Contains(reply, "JSONPatch") {
				g.Errorf("the webhook said %s", reply)
			}
			must(g.T, write(g.Context(), m))
			g.keys(m.GetAPIReader(), &gardenv1.CactusList{})
			g.keys(m.GetClient(), &gardenv1.GreenhouseList{})
			must(g.T, g.get(m.GetClient(), "a/one"))
		}
	})
}

type noConversion struct{}

func (noConversion) ConvertObject(context.Context, runtime.Object, runtime.Object) error { return nil }

// convert builds a conversion webhook, and returns the scheme that it keeps.
func (g *garden) convert(m manager.Manager) (kept *runtime.Scheme) {
	must(g.T, builder.WebhookManagedBy(m, &gardenv1.Cactus{}).WithConverter(func(s *runtime.Scheme) (conversion.Converter, error) {
		kept = s
		return noConversion{}, nil
	}).Complete())
	return kept
}

func TestAWebhooksSchemeHasAllThatTheManagersHasAtStart(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.WebhookServer = &portlessWebhooks{mux: http.NewServeMux()}
		m := g.manager(options)
		m.GetScheme().AddTypeDefaultingFunc(&gardenv1.Cactus{}, func(obj any) { obj.(*gardenv1.Cactus).Spec.Water = 7 })
		kept := g.convert(m)
		inScheme, inRegistry := cactusKind.GroupKind().WithVersion("v2"), cactusKind.GroupKind().WithVersion("v3")
		m.GetScheme().AddKnownTypeWithName(inScheme, &struct{ gardenv1.Cactus }{})
		must(g.T, m.GetRegistry().Register(func(s *runtime.Scheme) error {
			s.AddKnownTypeWithName(inRegistry, &struct{ gardenv1.Greenhouse }{})
			return nil
		}))
		g.start(m)
		var cactus gardenv1.Cactus
		if kept.Default(&cactus); cactus.Spec.Water != 7 {
			g.Error("it lacks the scheme's functions")
		}
		if !kept.Recognizes(inScheme) || !kept.Recognizes(inRegistry) {
			g.Errorf("it has the versions %v", kept.VersionsForGroupKind(cactusKind.GroupKind()))
		}
	})
}
