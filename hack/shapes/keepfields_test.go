package shapes

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/controllerruntime"
)

func TestAddingAFinalizerErasesNothingThatKeepFieldsHides(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const theirs, ours = "example.com/theirs", "example.com/ours"
	original := &corev1.ConfigMap{ObjectMeta: s.named("settings"), Data: map[string]string{"colour": "green"}}
	original.Finalizers, original.Annotations = []string{theirs}, map[string]string{"note": "kept"}
	s.create(original)
	key := client.ObjectKeyFromObject(original)
	expectStored := func(finalizers ...string) {
		t.Helper()
		var stored corev1.ConfigMap
		must(t, s.direct.Get(t.Context(), key, &stored))
		if diff := cmp.Diff(original.Data, stored.Data) + cmp.Diff(original.Annotations, stored.Annotations) + cmp.Diff(finalizers, stored.Finalizers); diff != "" {
			t.Errorf("-want +stored:\n%s", diff)
		}
	}

	m, err := controllerruntime.NewManager(s.config(), s.options(), factory.For(&corev1.ConfigMap{}, factory.KeepFields("metadata.labels")))
	must(t, err)
	s.run(m)
	cached := &corev1.ConfigMap{}
	s.eventually("the cache has it", func() bool { return m.GetClient().Get(t.Context(), key, cached) == nil })
	if cached.Data != nil {
		t.Fatalf("the cache kept %v", cached.Data)
	}
	edited := cached.DeepCopy()
	controllerutil.AddFinalizer(edited, ours)

	if err := m.GetClient().Update(t.Context(), edited.DeepCopy()); err == nil || !strings.Contains(err.Error(), "KeepFields") {
		t.Errorf("the update gave %v, want a refusal that names KeepFields", err)
	}
	expectStored(theirs)
	must(t, m.GetClient().Patch(t.Context(), edited, client.MergeFrom(cached)))
	expectStored(theirs, ours)

	// The cure that the refusal gives.
	whole := &corev1.ConfigMap{}
	must(t, m.GetAPIReader().Get(t.Context(), key, whole))
	controllerutil.RemoveFinalizer(whole, ours)
	must(t, m.GetClient().Update(t.Context(), whole))
	expectStored(theirs)
}
