package dynamic_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clientdynamic "k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

func TestAnExpiryThatNamesNoKindIsFollowedByAList(t *testing.T) {
	for name, run := range map[string]func(*testing.T, *apitest.Server) informers.GenericInformer{
		"typed": func(t *testing.T, s *apitest.Server) informers.GenericInformer {
			f := externalversions.NewSharedInformerFactory(s.Clientset(), 0)
			informer, err := f.ForResource(cacti)
			must(t, err)
			t.Cleanup(f.Shutdown)
			f.StartWithContext(t.Context())
			return informer
		},
		"dynamic": func(t *testing.T, s *apitest.Server) informers.GenericInformer {
			f := dynamic.NewDynamicSharedInformerFactory(clientdynamic.NewForConfigOrDie(s.Config()), 0)
			informer := f.ForResource(cacti)
			start(t, f)
			return informer
		},
		"metadata": func(t *testing.T, s *apitest.Server) informers.GenericInformer {
			f := dynamic.NewMetadataSharedInformerFactory(metadata.NewForConfigOrDie(s.Config()), 0)
			informer := f.ForResource(cacti)
			start(t, f)
			return informer
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newServer()
				informer := run(t, server)
				time.Sleep(time.Minute)
				server.TakeRequests()

				server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if r.Verb() != apitest.Watch {
						return nil, nil
					}
					expired := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired}
					return apitest.Reply(http.StatusOK, "application/json", apitest.Event(watch.Error, expired)), nil
				})
				server.Disconnect()
				synctest.Wait()
				server.Delete("a")
				time.Sleep(time.Minute)

				expectNames(t, informer, "east/b")
				requests, watches := server.TakeRequests(), 0
				for _, r := range requests {
					if r.Verb() == apitest.Watch {
						watches++
					}
				}
				if watches != 1 {
					t.Errorf("want one watch from the expired version, got %v", apitest.Verbs(requests))
				}
			})
		})
	}
}

func TestAMetadataInformerFollowsAWatchOfWholeObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer() // It never trims an object.
		f := dynamic.NewMetadataSharedInformerFactory(metadata.NewForConfigOrDie(server.Config()), 0)
		informer := f.ForResource(cacti)
		start(t, f)
		synctest.Wait()
		server.TakeRequests()

		server.Put("apex/c", 3)
		server.Delete("a")
		synctest.Wait()
		expectNames(t, informer, "apex/c", "east/b")
		apitest.Equal(t, "requests", apitest.Verbs(server.TakeRequests()))
		got, err := informer.Lister().ByNamespace("apex").Get("c")
		must(t, err)
		want, err := metadata.NewForConfigOrDie(server.Config()).Resource(cacti).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		if diff := cmp.Diff(want.Items[0].ObjectMeta, got.(*metav1.PartialObjectMetadata).ObjectMeta); diff != "" {
			t.Errorf("metadata (-listed +watched):\n%s", diff)
		}
	})
}
