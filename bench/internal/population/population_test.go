package population

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPopulationIsRepeatableAndAWriteChangesACopy(t *testing.T) {
	t.Run("Deployments", check(Deployments, Restarted))
	t.Run("Distinct", check(Distinct, Restarted))
	t.Run("Nodes", check(Nodes, Heartbeat))
	t.Run("NodeFeatures", check(NodeFeatures, Rediscovered))
	t.Run("Cacti", check(Cacti, Observed))
}

func check[T metav1.Object](generate func(int) []T, update func(T, int) T) func(*testing.T) {
	return func(t *testing.T) {
		const size = 3
		objects := generate(size)
		for _, obj := range objects {
			updated := update(obj, 1)
			if updated.SetResourceVersion(obj.GetResourceVersion()); reflect.DeepEqual(updated, obj) {
				t.Errorf("a write changed no more than the version of %s", obj.GetName())
			}
		}
		if len(objects) != size || !reflect.DeepEqual(objects, generate(size)) {
			t.Errorf("got %d objects, want %d that equal those of a second call", len(objects), size)
		}
	}
}
