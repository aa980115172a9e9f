package factory_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// logged returns a context whose logger sends its lines to the channel.
func logged(ctx context.Context) (context.Context, chan string) {
	lines := make(chan string, 1000)
	return klog.NewContext(ctx, funcr.New(func(_, line string) { lines <- line }, funcr.Options{})), lines
}

func TestAFailedSyncSaysWhatToDo(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.refuse(forbidden)
		f.factory.StartWithContext(f.Context())
		ctx, lines := logged(f.within(12 * time.Second))
		err := f.factory.WaitForCacheSyncWithContext(ctx).AsError()
		expectError(f.T, err, `*v1.Cactus, after 12s: context deadline exceeded; failed to list cacti.v1.garden.example.com: cacti.garden.example.com is forbidden: no role `+
			`(grant the verbs "list" and "watch" on resource "cacti" in API group "garden.example.com" with a ClusterRoleBinding)`)
		if !apierrors.IsForbidden(err) || !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("%v does not wrap both causes", err)
		}
		if len(lines) != 2 {
			f.Fatalf("%d lines were logged in 12 seconds", len(lines))
		}
		expectError(f.T, errors.New(<-lines), "Waiting for", `"waited"="5s"`, "no role")
	})
}

func TestTheBooleanSyncWaitLogsTheCause(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.uninstall()
		ctx, lines := logged(f.within(time.Second))
		defer klog.SetLogger(logr.Discard())
		klog.SetLogger(klog.FromContext(ctx))
		f.factory.StartWithContext(f.Context())
		f.factory.WaitForCacheSync(ctx.Done())
		f.stop()
		var all strings.Builder
		for len(lines) > 0 {
			all.WriteString(<-lines)
		}
		expectError(f.T, errors.New(all.String()), "did not sync", "CRD may be missing")
	})
}

func TestAProxysErrorPageIsNotQuoted(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.reload(externalversions.WithClient(f.clientWith("s3cret")))
		f.server.Intercept(func(r apitest.Request) (*http.Response, error) {
			return apitest.Reply(http.StatusBadGateway, "text/html", []byte("<p>"+r.Header.Get("Authorization"))), nil
		})
		ctx, lines := logged(f.within(10 * time.Second))
		f.factory.StartWithContext(ctx)
		err := f.factory.WaitForCacheSyncWithContext(ctx).Err
		expectError(f.T, err, "502 Bad Gateway")
		f.stop()
		said := fmt.Sprint(err, f.factory.InformerStatus())
		for len(lines) > 0 {
			said += <-lines
		}
		if strings.Contains(said, "s3cret") {
			f.Errorf("the token is in %s", said)
		}
	})
}

func TestStatusFollowsAnInformerThroughItsLife(t *testing.T) {
	bubble(t, func(f *fixture) {
		probe := func(want int) {
			f.Helper()
			reply := httptest.NewRecorder()
			factory.Readiness(f.factory).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
			if reply.Code != want {
				f.Errorf("got %d, want %d: %s", reply.Code, want, reply.Body)
			}
		}
		f.expectState(factory.NotStarted, false)
		probe(http.StatusServiceUnavailable)

		release := f.holdBack(in(""))
		f.factory.StartWithContext(f.Context())
		f.expectState(factory.Syncing, false)
		release()
		f.expectState(factory.Watching, true)
		time.Sleep(time.Hour)
		probe(http.StatusOK)

		f.server.Intercept(func(apitest.Request) (*http.Response, error) { return nil, refused })
		f.server.Disconnect()
		time.Sleep(29 * time.Second)
		f.expectState(factory.Retrying, true)
		time.Sleep(2 * time.Second)
		probe(http.StatusServiceUnavailable)
		expectError(f.T, errors.New(f.status().LastError), "connection refused")

		f.refuse(forbidden, apitest.Watch, apitest.StreamedList)
		time.Sleep(time.Minute)
		f.expectState(factory.Polling, false)

		f.server.Intercept(nil)
		time.Sleep(time.Minute)
		probe(http.StatusOK)
		if status := f.status(); status.LastError != "" || status.Relists == 0 {
			f.Errorf("got %+v", status)
		}

		f.stop()
		f.expectState(factory.Stopped, false)
		probe(http.StatusServiceUnavailable)
	})
}

func TestStatusPrintsAndMarshals(t *testing.T) {
	bubble(t, func(f *fixture) {
		release := make(chan struct{})
		defer close(release)
		f.calls.Hook = func(string) { <-release }
		f.sync()
		f.factory.Garden().V1().Greenhouses().Informer()
		time.Sleep(3 * time.Second)

		status := f.factory.InformerStatus()
		want := `Factory: Running, ready: false
RESOURCE                           NAMESPACE  STATE       VERSION  CONTACT  READY  OBJECTS  RELISTS  BACKLOG
cacti.v1.garden.example.com        desert     Watching    3        3s ago   true   2        0        1
cacti.v1.garden.example.com        east       Watching    3        3s ago   -      -        -        -
greenhouses.v1.garden.example.com  -          NotStarted  -        never    false  0        0        0
cacti.v1.garden.example.com: 1 calls are waiting for the handler added at ` + status.Informers[0].Handlers[0].AddedAt + "\n"
		if diff := cmp.Diff(want, status.String()); diff != "" || !strings.HasPrefix(status.Informers[0].Handlers[0].AddedAt, "factory/main_test.go:") {
			f.Errorf("%+v\n(-want +got):\n%s", status.Informers[0].Handlers, diff)
		}
		encoded, err := json.Marshal(status)
		must(f.T, err)
		var decoded factory.Status
		must(f.T, json.Unmarshal(encoded, &decoded))
		if diff := cmp.Diff(status, decoded); diff != "" {
			f.Errorf("(-sent +received):\n%s", diff)
		}
	}, factory.WithNamespaces("desert", "east"))
}

// spoil makes the server send a string for any water of 13.
func (f *fixture) spoil() {
	f.server.Rewrite(func(body []byte) []byte {
		return bytes.ReplaceAll(body, []byte(`"water":13`), []byte(`"water":"s3cret"`))
	})
}

func TestAnUndecodableObjectFailsTheSyncByName(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.spoil()
		f.server.Put("b", 13)
		f.factory.StartWithContext(f.Context())
		err := f.factory.WaitForCacheSyncWithContext(f.within(time.Minute)).Err
		if expectError(f.T, err, "desert/b", "spec.water"); strings.Contains(err.Error(), "s3cret") {
			f.Errorf("%v quotes the object", err)
		}
		f.expectLister()
	})
}

func TestBadObjectsAreSetAside(t *testing.T) {
	rejecting := externalversions.WithTransform(func(obj any) (any, error) {
		if obj.(*gardenv1.Cactus).Spec.Water == 13 {
			return nil, errors.New("spec.water is unlucky")
		}
		return obj, nil
	})
	for name, spoil := range map[string]func(*fixture){"decoding": (*fixture).spoil, "transform": func(f *fixture) { f.reload(rejecting) }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(f *fixture) {
				spoil(f)
				expectAside := func(count int) {
					f.Helper()
					aside := f.status().SetAside
					for key, why := range aside {
						expectError(f.T, errors.New(why), key, "spec.water")
					}
					if len(aside) != count {
						f.Errorf("set aside: %v", aside)
					}
				}
				f.server.Put("never", 13)
				f.sync()
				f.server.Put("a", 13)
				f.server.Put("b", 13)
				expectAside(3)
				f.server.WriteElsewhere()
				f.waitForFresh()
				f.server.Compact()
				time.Sleep(time.Second)
				f.reload(factory.Relist())
				f.expectCalls()
				f.expectLister("a=1", "b=1")
				expectAside(3)

				f.server.Put("a", 2)
				f.server.Delete("b")
				f.server.Delete("never")
				f.expectCalls("update a=1>2", "delete b=1")
				expectAside(0)
			}, factory.SetAsideBadObjects(true))
		})
	}
}

// endless is a string that never closes.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, bytes.Repeat([]byte("x"), len(p)))
	e.read += n
	return n, nil
}

func TestAnEndlessObjectIsRefusedByName(t *testing.T) {
	bubble(t, func(f *fixture) {
		rest := &endless{}
		f.answer(apitest.List, func(apitest.Request) *http.Response {
			response := apitest.Reply(http.StatusOK, "application/json", nil)
			response.Body = io.NopCloser(io.MultiReader(strings.NewReader(
				`{"kind":"CactusList","apiVersion":"garden.example.com/v1","items":[{"metadata":{"name":"giant","namespace":"desert"},"spec":"`), rest))
			return response
		})
		f.factory.StartWithContext(f.Context())
		expectError(f.T, f.factory.WaitForCacheSyncWithContext(f.within(time.Second/2)).Err, "desert/giant", "larger than the limit of 32 MiB")
		if synctest.Wait(); rest.read > 32<<20 {
			f.Errorf("%d bytes were read", rest.read)
		}
	}, externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.AllowWatchBookmarks = false }))
}
