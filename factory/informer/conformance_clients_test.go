package informer_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	clientdynamic "k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/factory/informer"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// These helpers put a subject on a real client of the in-memory server, where our
// factories make their own requests and decode the replies themselves.

var cacti = gardenv1.SchemeGroupVersion.WithResource("cacti")

func (s *subject) isOurs() bool {
	return reflect.ValueOf(s.construct).Pointer() == reflect.ValueOf(informer.New).Pointer()
}

// owned is an informer that is run by starting its factory.
type owned struct {
	cache.SharedIndexInformer
	factory interface {
		StartWithContext(context.Context)
		WaitForFresh(context.Context) error
		Shutdown()
	}
}

func (o owned) RunWithContext(ctx context.Context) {
	o.factory.StartWithContext(ctx)
	<-ctx.Done()
	o.factory.Shutdown()
}

// generated uses the informer of our generated factory, or the one that informer-gen
// would write. tweak may be nil.
func (s *subject) generated(client versioned.Interface, tweak func(*metav1.ListOptions)) {
	if s.isOurs() {
		f := externalversions.NewSharedInformerFactoryWithOptions(client, 0, externalversions.WithTweakListOptions(tweak))
		s.SharedIndexInformer = owned{f.Garden().V1().Cacti().Informer(), f}
		return
	}
	tweaked := func(options metav1.ListOptions) metav1.ListOptions {
		if tweak != nil {
			tweak(&options)
		}
		return options
	}
	s.SharedIndexInformer = s.construct(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.GardenV1().Cacti(metav1.NamespaceAll).List(ctx, tweaked(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return client.GardenV1().Cacti(metav1.NamespaceAll).Watch(ctx, tweaked(options))
		},
	}, client), &gardenv1.Cactus{}, 0, cache.Indexers{})
}

func (s *subject) typed() { s.generated(s.server.Clientset(), nil) }

func (s *subject) dynamic(resource schema.GroupVersionResource, namespace string) {
	client := clientdynamic.NewForConfigOrDie(s.server.Config())
	if s.isOurs() {
		f := dynamic.NewFilteredDynamicSharedInformerFactory(client, 0, namespace, nil)
		s.SharedIndexInformer = owned{f.ForResource(resource).Informer(), f}
		return
	}
	s.SharedIndexInformer = dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, namespace, nil).ForResource(resource).Informer()
}

func (s *subject) metadata() {
	client := metadata.NewForConfigOrDie(s.server.Config())
	if s.isOurs() {
		f := dynamic.NewMetadataSharedInformerFactory(client, 0)
		s.SharedIndexInformer = owned{f.ForResource(cacti).Informer(), f}
		return
	}
	s.SharedIndexInformer = metadatainformer.NewSharedInformerFactory(client, 0).ForResource(cacti).Informer()
}

// replies answer requests by their verb. The server answers the rest, and those that get nil.
type replies map[string]func(apitest.Request) *http.Response

func (s *subject) answer(with replies) {
	s.server.Intercept(func(r apitest.Request) (*http.Response, error) {
		if reply := with[r.Verb()]; reply != nil {
			return reply(r), nil
		}
		return nil, nil
	})
}

var notStreamed = apierrors.NewBadRequest("sendInitialEvents is forbidden")

// unsupported is an old server's reply to a streamed list.
func unsupported(apitest.Request) *http.Response { return apitest.Failure(notStreamed) }

func whole(contentType, body string) func(apitest.Request) *http.Response {
	return func(apitest.Request) *http.Response { return apitest.Reply(http.StatusOK, contentType, []byte(body)) }
}

// chunkGap is the time between the chunks of an open reply.
const chunkGap = 100 * time.Microsecond

// open is a reply that sends its chunks and then stays open.
func open(chunks ...string) func(apitest.Request) *http.Response {
	return func(r apitest.Request) *http.Response {
		body, w := io.Pipe()
		context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
		go func() {
			for n, chunk := range chunks {
				if n > 0 {
					time.Sleep(chunkGap)
				}
				if _, err := io.WriteString(w, chunk); err != nil {
					return
				}
			}
		}()
		response := apitest.Reply(http.StatusOK, runtime.ContentTypeJSON, nil)
		response.Body = body
		return response
	}
}

// added is the event for an object with a name, whose JSON begins with header.
func added(header, name string) string {
	return fmt.Sprintf(`{"type":"ADDED","object":{%s,"metadata":{"namespace":"desert","name":%q,"resourceVersion":"9"}}}`+"\n", header, name)
}

const cactusHeader = `"apiVersion":"garden.example.com/v1","kind":"Cactus"`

// requests returns those since the last time, worded as calls are.
func (s *subject) requests() (all []string) {
	synctest.Wait()
	for _, r := range s.server.TakeRequests() {
		limit, _ := strconv.ParseInt(r.Param("limit"), 10, 64) // None counts as 0.
		options := metav1.ListOptions{ResourceVersion: r.Param("resourceVersion"), Limit: limit, Continue: r.Param("continue")}
		all = append(all, call{ListOptions: options, verb: r.Verb()}.String())
	}
	return all
}

// compact ends a settled watch in such a way that only a list can follow, and waits for that.
func (s *subject) compact() {
	time.Sleep(time.Minute)
	s.server.WriteElsewhere()
	s.server.Compact()
	time.Sleep(2 * time.Second)
	synctest.Wait()
}
