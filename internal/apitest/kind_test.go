package apitest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
}

// eachWayToList gives test a server of Pods, in each encoding and with each kind of list. The
// function that it also gets starts client-go's reflector, and returns what that holds.
func eachWayToList(t *testing.T, test func(t *testing.T, s *Server, pods Kind, start func() (stored func() []string))) {
	for _, protobuf := range []bool{false, true} {
		for _, listed := range []bool{false, true} {
			t.Run(fmt.Sprintf("protobuf=%t/listed=%t", protobuf, listed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s, store := New(), cache.NewStore(cache.MetaNamespaceKeyFunc)
					s.SetHabits(Habits{NoStreamedLists: listed})
					ctx, stop := context.WithCancel(t.Context())
					defer stop()
					pods := Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Resource: "pods", Protobuf: protobuf}
					test(t, s, pods, func() func() []string {
						source := cache.NewFilteredListWatchFromClient(corev1client.NewForConfigOrDie(s.Config()).RESTClient(), "pods", "", func(*metav1.ListOptions) {})
						go cache.NewReflector(source, &corev1.Pod{}, store, 0).RunWithContext(ctx)
						return func() (stored []string) {
							time.Sleep(5 * time.Second) // This is longer than a first back-off.
							for _, obj := range store.List() {
								stored = append(stored, fmt.Sprint(obj.(Object).GetName(), "@", Version(obj.(Object))%RecordedVersions))
							}
							return slices.Sorted(slices.Values(stored))
						}
					})
				})
			})
		}
	}
}

func TestClientGoReadsAnyKind(t *testing.T) {
	eachWayToList(t, func(t *testing.T, s *Server, pods Kind, start func() func() []string) {
		s.Serve(pods)
		s.Store(pods, pod("a"))
		s.Store(pods, pod("b"))
		stored := start()
		Equal(t, "the list", stored(), "a@2", "b@3")
		s.Put("a", 1)
		s.Remove(pods, "b")
		s.Store(pods, pod("c"))
		Equal(t, "the watch", stored(), "a@2", "c@6")
		s.Allow(0)
		s.Store(pods, pod("a"))
		s.Compact()
		Equal(t, "the list after a 410", stored(), "a@7", "c@6")
	})
}

func TestClientGoReadsARecording(t *testing.T) {
	eachWayToList(t, func(t *testing.T, s *Server, pods Kind, start func() func() []string) {
		recording := s.Record(pods, []Object{pod("a"), pod("b")}, RecordingOptions{Gzip: true})
		s.Replay(pods.Resource, "", recording)
		stored := start()
		Equal(t, "the list", stored(), "a@0", "b@1")
		recording.Touch(0)
		Equal(t, "a change that is not sent", stored(), "a@0", "b@1")
		recording.Expire()
		Equal(t, "the list after a 410", stored(), "a@3", "b@1")
	})
}

func TestClientsHaveTheDefaultRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cacti, began := New().Clientset().GardenV1().Cacti(Namespace), time.Now()
		for range rest.DefaultBurst + int(rest.DefaultQPS) {
			_, err := cacti.List(t.Context(), metav1.ListOptions{})
			Must(t, err)
		}
		if took := time.Since(began).Round(time.Millisecond); took != time.Second {
			t.Errorf("a burst and a second's worth of lists took %v", took)
		}
	})
}
