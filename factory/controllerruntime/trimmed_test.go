package controllerruntime_test

import (
	"bytes"
	"errors"
	"net/http"
	"path"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
)

const moreMetadata = `"metadata":{"creationTimestamp":"2020-01-01T00:00:00Z","generation":3,"finalizers":["another"],"name"`

// serveWholeObjects gives cacti the metadata of real ones, answers a Get of a/two, and accepts writes.
func (g *garden) serveWholeObjects() {
	complete := func(body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(`"metadata":{"name"`), []byte(moreMetadata))
	}
	g.server.Rewrite(complete)
	g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if path.Base(r.URL.Path) != "two" && path.Base(r.URL.Path) != "status" {
			return nil, nil
		}
		event := apitest.Event("", g.server.Get("a/two"))
		return apitest.Reply(http.StatusOK, "application/json", complete(event[bytes.Index(event, []byte(`{"kind"`)):len(event)-2])), nil
	})
}

func (g *garden) expectNoWrite() {
	g.Helper()
	for _, r := range g.server.TakeRequests() {
		if r.Method != http.MethodGet {
			g.Errorf("%s %s was sent", r.Method, r.URL.Path)
		}
	}
}

func TestAnUpdateNeverErasesWhatKeepFieldsHides(t *testing.T) {
	two := client.ObjectKey{Namespace: "a", Name: "two"}
	for name, tc := range map[string]struct {
		kept      string
		newClient client.NewClientFunc
		want      string
	}{
		"labels":          {"metadata.labels", nil, "would erase the fields that KeepFields hides"},
		"all metadata":    {"metadata", nil, "would erase spec.water, one of the fields"},
		"an own client":   {"metadata.labels", client.New, "KeepFields"},
		"a sibling field": {"spec.greenhouse", nil, "KeepFields"},
	} {
		t.Run(name, func(t *testing.T) {
			inGarden(t, func(g *garden) {
				g.serveWholeObjects()
				options := g.options()
				options.NewClient = tc.newClient
				m := g.manager(options, factory.For(&gardenv1.Cactus{}, factory.KeepFields(tc.kept)))
				g.start(m)
				c, cactus := m.GetClient(), &gardenv1.Cactus{}
				must(g.T, c.Get(g.Context(), two, cactus))
				apitest.Equal(g.T, "finalizers", cactus.Finalizers, "another")
				ours := cactus.DeepCopy()
				ours.Finalizers = append(ours.Finalizers, "ours")
				for _, err := range []error{c.Update(g.Context(), ours), c.Status().Update(g.Context(), ours), c.SubResource("status").Update(g.Context(), ours)} {
					g.expectError(err, "Cactus a/two", tc.want, "API reader")
				}
				g.expectNoWrite()

				whole := &gardenv1.Cactus{}
				must(g.T, m.GetAPIReader().Get(g.Context(), two, whole))
				whole.Spec.Water++
				must(g.T, errors.Join(
					c.Update(g.Context(), whole.DeepCopy()), c.Status().Update(g.Context(), whole), c.Patch(g.Context(), ours, client.MergeFrom(cactus)),
					c.Update(g.Context(), &gardenv1.Cactus{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "two"}}),
				))
			})
		})
	}
}

func TestAPatchNeverReplacesAListThatKeepFieldsHides(t *testing.T) {
	inGarden(t, func(g *garden) {
		g.serveWholeObjects()
		m := g.manager(g.options(), factory.KeepFields("metadata.labels"))
		g.start(m)
		cactus := &gardenv1.Cactus{}
		must(g.T, m.GetClient().Get(g.Context(), client.ObjectKey{Namespace: "a", Name: "two"}, cactus))
		edited := cactus.DeepCopy()
		edited.ManagedFields = append(edited.ManagedFields, metav1.ManagedFieldsEntry{Manager: "us"})
		g.expectError(m.GetClient().Patch(g.Context(), edited, client.MergeFrom(cactus)), "would replace metadata.managedFields")
		g.expectError(m.GetClient().Status().Patch(g.Context(), edited, client.MergeFrom(cactus)), "would replace metadata.managedFields")
		// That list has no merge key, like a Pod's tolerations or a Role's rules.
		g.expectError(m.GetClient().Patch(g.Context(), edited, client.StrategicMergeFrom(cactus)), "would replace metadata.managedFields")
		g.expectError(m.GetClient().Patch(g.Context(), cactus, client.Apply), "the apply of Cactus a/two") //nolint:staticcheck // Programs still use it.
		g.expectNoWrite()
		must(g.T, m.GetClient().Patch(g.Context(), cactus, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"managedFields":[{}]}}`))))
	})
}

func TestKeepFieldsCannotBeginBehindAClientThatHasNoGuard(t *testing.T) {
	inGarden(t, func(g *garden) {
		options := g.options()
		options.NewClient = func(config *rest.Config, options client.Options) (client.Client, error) {
			return client.NewWithWatch(config, options)
		}
		m := g.manager(options)
		g.index(m)
		g.expectError(m.GetInformers().Reload(g.Context(), factory.KeepFields("metadata.labels")), "KeepFields cannot begin in a reload", "NewClient")
	})
}
