package controllerruntime

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// plainNotes is a recorder of controller-runtime v0.24's. It notes the kind of each event's object.
type plainNotes struct{ kinds *[]string }

func (n plainNotes) Eventf(regarding, _ runtime.Object, _, _, _, _ string, _ ...any) {
	*n.kinds = append(*n.kinds, regarding.GetObjectKind().GroupVersionKind().Kind)
}

// annotatedNotes is a recorder of v0.25's.
type annotatedNotes struct{ plainNotes }

func (n annotatedNotes) AnnotatedEventf(regarding, _ runtime.Object, annotations map[string]string, _, _, _, _ string, _ ...any) {
	*n.kinds = append(*n.kinds, annotations["by"]+" "+regarding.GetObjectKind().GroupVersionKind().Kind)
}

func TestARecorderOfEitherVersionKnowsALateKind(t *testing.T) {
	late := runtime.NewScheme()
	apitest.Must(t, gardenv1.AddToScheme(late))
	stamper := kindStamper{newKinds(late), runtime.NewScheme()}
	var kinds []string

	plain := newStampingManager(nil, stamper, func(manager.Manager, string) events.EventRecorder { return plainNotes{&kinds} }).GetEventRecorder("")
	plain.Eventf(&gardenv1.Cactus{}, nil, "", "", "", "")
	if _, ok := plain.(annotator); ok {
		t.Error("the recorder offers annotations, which the one behind it cannot record")
	}

	type annotatingInterface interface {
		events.EventRecorder
		annotator
	}
	annotating := newStampingManager(nil, stamper, func(manager.Manager, string) annotatingInterface {
		return annotatedNotes{plainNotes{&kinds}}
	}).GetEventRecorder("")
	annotating.Eventf(&gardenv1.Greenhouse{}, nil, "", "", "", "")
	annotating.AnnotatedEventf(&gardenv1.Cactus{}, nil, map[string]string{"by": "gardener"}, "", "", "", "")

	if want := []string{"Cactus", "Greenhouse", "gardener Cactus"}; !slices.Equal(kinds, want) {
		t.Errorf("got %q, want %q", kinds, want)
	}
}
