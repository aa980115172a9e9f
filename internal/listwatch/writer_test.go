package listwatch

import (
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/object"
)

func TestTheEventsOfAShortLifeWaitEncoded(t *testing.T) {
	var w writer
	w.resume.reset("1")
	w.resume.proven = "9"
	w.applyLocked(Event{Type: watch.Added, Item: object.Record{Key: "a", Object: "encoded", Decoded: "decoded", Stamp: object.Stamp{Version: "2"}}}, 0)
	if life := w.transient["a"]; len(life) != 1 || life[0].Item.Object != "encoded" || life[0].Item.Decoded != nil {
		t.Errorf("what waits is %+v", life)
	}
}
