package listwatch

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/safeinformer/safeinformer/internal/compact"
	"github.com/safeinformer/safeinformer/internal/object"
)

// slowToEncode stands for a great many objects, whose encoding adds up.
type slowToEncode struct{ metav1.PartialObjectMetadata }

func (s *slowToEncode) DeepCopyObject() runtime.Object { return &slowToEncode{*s.DeepCopy()} }

// GetGenerateName is called once by the encoder, and by nothing else.
func (*slowToEncode) GetGenerateName() string {
	time.Sleep(time.Second)
	return ""
}

func TestOnlyTheProgramsFunctionsMakeAPageWaitDecoded(t *testing.T) {
	const objects = 20
	for transformTakes, wantHeld := range map[time.Duration]int{0: 0, time.Second: objects - 6} {
		synctest.Test(t, func(t *testing.T) {
			c := &converter{options: &Options{Pipeline: object.Pipeline{
				Encoder: compact.NewEncoder(&slowToEncode{}),
				Transform: func(obj any) (any, error) {
					time.Sleep(transformTakes)
					return obj, nil
				},
			}}}
			staged := &staging{}
			staged.reset()
			page := newPageBuffer(c, staged, 0, false)
			for n := range objects {
				obj := &slowToEncode{}
				obj.Name = strconv.Itoa(n)
				if err := page.take(t.Context(), incoming{kind: watch.Added, object: obj, metadata: obj}); err != nil {
					t.Fatal(err)
				}
			}
			held, blamed := len(page.deferred), page.mayHaveCaused(context.DeadlineExceeded)
			if held != wantHeld || blamed != (wantHeld > 0) {
				t.Errorf("with a transform that takes %v, %d objects wait decoded, want %d; blamed for a timeout: %t", transformTakes, held, wantHeld, blamed)
			}
			if err := page.finish(t.Context()); err != nil || staged.seen() != objects {
				t.Fatalf("the list has %d objects; error: %v", staged.seen(), err)
			}
			for _, item := range staged.list.Items() {
				if _, encoded := item.Object.(*compact.Object); !encoded || c.options.Encoder.WhyNot() != "" {
					t.Fatalf("%s is a %T, and the encoder says %q", item.Key, item.Object, c.options.Encoder.WhyNot())
				}
			}
		})
	}
}
