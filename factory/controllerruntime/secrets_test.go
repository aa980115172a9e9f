package controllerruntime_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/internal/apitest"
)

// password is new bytes at each call, so that the test itself need keep none.
func password(salt byte) []byte {
	text := make([]byte, 48)
	for n := range text {
		text[n] = 'a' + (salt+byte(n*n))%26
	}
	return text
}

// isInHeap reports whether any live object has the password, as it is or in base64.
func isInHeap(t *testing.T, salt byte) bool {
	file, err := os.Create(filepath.Join(t.TempDir(), "heap"))
	must(t, err)
	runtime.GC()
	runtime.GC() // This one empties the pools.
	debug.WriteHeapDump(file.Fd())
	must(t, file.Close())
	dump, err := os.ReadFile(file.Name())
	must(t, err)
	defer clear(dump)
	plain := password(salt)
	encoded := base64.StdEncoding.AppendEncode(nil, plain)
	defer clear(plain)
	defer clear(encoded)
	return bytes.Contains(dump, plain) || bytes.Contains(dump, encoded)
}

func TestNoBytesOfADeletedSecretStayReachable(t *testing.T) {
	for n, obj := range []client.Object{&corev1.Secret{}, &unstructured.Unstructured{}, &metav1.PartialObjectMetadata{}} {
		inGarden(t, func(g *garden) {
			obj.GetObjectKind().SetGroupVersionKind(g.serveCore("Secret").GroupVersionKind)
			// The test is the watch, since the server would keep the Secret in its history.
			body, watch := io.Pipe()
			g.server.SetHabits(apitest.Habits{NoStreamedLists: true})
			g.server.Intercept(func(r apitest.Request) (*http.Response, error) {
				if r.Verb() != apitest.Watch {
					return nil, nil
				}
				reply := apitest.Reply(http.StatusOK, "application/json", nil)
				reply.Body = body
				return reply, nil
			})
			c, _ := g.running(cache.Options{})
			defer func() { must(g.T, watch.Close()) }()
			_, err := g.sharedInformer(c, obj).AddEventHandler(toolscache.ResourceEventHandlerFuncs{})
			must(g.T, err)

			version, salt := 100, byte(3*n)
			send := func(event, name string, salt byte) {
				version++
				_, err := fmt.Fprintf(watch, `{"type":%q,"object":{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"a","name":%q,"generateName":"token-",`+
					`"resourceVersion":"%d","annotations":{"applied":"%s"}},"data":{"password":"%s"}}}`+"\n",
					event, name, version, password(salt), base64.StdEncoding.EncodeToString(password(salt)))
				must(g.T, err)
				synctest.Wait()
			}
			send("ADDED", "first", salt)
			for sibling := range 100 {
				send("ADDED", fmt.Sprint(sibling), salt+1)
			}
			send("MODIFIED", "first", salt)
			if !isInHeap(g.T, salt) {
				g.Fatalf("%T: a cached Secret is not found in the heap", obj)
			}
			send("DELETED", "first", salt)
			time.Sleep(10 * time.Second) // So long do short strings stay in the decoder's table.
			if synctest.Wait(); isInHeap(g.T, salt) {
				g.Errorf("%T: a deleted Secret is still in the heap", obj)
			}
		})
	}
}
