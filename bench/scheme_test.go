package bench

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/safeinformer/safeinformer/scheme"
)

// BenchmarkScheme reads a Registry while another goroutine registers 10 times a
// second. A bare Scheme would crash, so for it that goroutine works on a Registry
// that nobody reads, which loads the process just as much.
func BenchmarkScheme(b *testing.B) {
	registry, err := scheme.New(kubescheme.AddToScheme)
	must(b, err)
	bare := registry.Copy()
	pod := &corev1.Pod{}
	kind := corev1.SchemeGroupVersion.WithKind("Pod")
	data, err := runtime.Encode(protobuf.NewSerializer(nil, nil), &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
	must(b, err)

	// Each loop is written out, since a call through a function value would cost
	// as much as the difference that is being measured.
	run := func(call string, onScheme, onRegistry func(*testing.B)) {
		b.Run("call="+call, func(b *testing.B) {
			compare(b, func(b *testing.B, i impl) {
				defer every(b, 100*time.Millisecond, func() {
					if err := registry.Register(corev1.AddToScheme); err != nil {
						b.Error(err)
					}
				})()
				b.ReportAllocs()
				loop := map[impl]func(*testing.B){stock: onScheme, safe: onRegistry}[i]
				measureReader(b, func() { loop(b) })
			})
		})
	}
	run("New", func(b *testing.B) {
		for b.Loop() {
			_, err := bare.New(kind)
			must(b, err)
		}
	}, func(b *testing.B) {
		for b.Loop() {
			_, err := registry.Snapshot().New(kind)
			must(b, err)
		}
	})
	run("Recognizes", func(b *testing.B) {
		for b.Loop() {
			if !bare.Recognizes(kind) {
				b.Fatal("Pod is missing")
			}
		}
	}, func(b *testing.B) {
		for b.Loop() {
			if !registry.Snapshot().Recognizes(kind) {
				b.Fatal("Pod is missing")
			}
		}
	})
	run("ObjectKinds", func(b *testing.B) {
		for b.Loop() {
			_, _, err := bare.ObjectKinds(pod)
			must(b, err)
		}
	}, func(b *testing.B) {
		for b.Loop() {
			_, _, err := registry.Snapshot().ObjectKinds(pod)
			must(b, err)
		}
	})
	decode := func(codecs runtime.NegotiatedSerializer) func(*testing.B) {
		return func(b *testing.B) {
			decoder, err := runtime.NewClientNegotiator(codecs, kind.GroupVersion()).Decoder(runtime.ContentTypeProtobuf, nil)
			must(b, err)
			for b.Loop() {
				_, err := runtime.Decode(decoder, data)
				must(b, err)
			}
		}
	}
	run("Decode", decode(serializer.NewCodecFactory(bare).WithoutConversion()), decode(registry.Codecs()))
}
