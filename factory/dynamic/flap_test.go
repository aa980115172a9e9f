package dynamic_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/dynamic"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

const oneGreenhouse = `{"apiVersion":"garden.example.com/v1","kind":"GreenhouseList","metadata":{"resourceVersion":"3"},
	"items":[{"apiVersion":"garden.example.com/v1","kind":"Greenhouse","metadata":{"name":"north","uid":"u","resourceVersion":"2"}}]}`

func TestASpellOf404sDeletesNoClusterScopedObject(t *testing.T) {
	for name, c := range map[string]struct{ before, during []string }{
		"no tenant":              {},
		"a tenant":               {[]string{"a"}, []string{"a"}},
		"the last tenant leaves": {[]string{"a"}, nil},
		"the first tenant comes": {nil, []string{"a"}},
		"the first of two goes":  {[]string{"a", "b"}, []string{"b"}},
		"the second of two goes": {[]string{"a", "b"}, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var gone atomic.Bool
				server := newServer()
				server.SetHabits(apitest.Habits{NoStreamedLists: true})
				server.Intercept(func(r apitest.Request) (*http.Response, error) {
					if gone.Load() {
						return apitest.NotFound(), nil
					}
					if strings.HasSuffix(r.URL.Path, "/v1/greenhouses") && r.Verb() == apitest.List {
						return apitest.Reply(http.StatusOK, "application/json", []byte(oneGreenhouse)), nil
					}
					return nil, nil
				})
				f, err := dynamic.NewDynamicForConfig(server.Config(), 0,
					factory.WithOptionalNamespaces(c.before...), factory.Optional(), factory.LeftScopeAsDelete(true))
				must(t, err)
				informer := f.ForResource(greenhouses)
				_, err = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { t.Error("a handler heard of a delete") }})
				must(t, err)
				start(t, f)
				time.Sleep(time.Minute)

				gone.Store(true)
				server.Disconnect()
				time.Sleep(20 * time.Second)
				must(t, f.Reload(t.Context(), factory.WithOptionalNamespaces(c.during...)))
				expectNames(t, informer, "north")
				gone.Store(false)
				time.Sleep(time.Minute)
				expectNames(t, informer, "north")
				expectWatches(t, server, 1)
			})
		})
	}
}
