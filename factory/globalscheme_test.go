package factory_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr/funcr"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	typedgardenv1 "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/oldclientset"
)

func overridingWatch(client versioned.Interface) versioned.Interface {
	return wrappedClientset{client, func(c typedgardenv1.CactusInterface) typedgardenv1.CactusInterface { return selectingWatch{c} }}
}

func TestAUseOfTheGlobalSchemeIsInTheStatusAndOnceInTheLog(t *testing.T) {
	onOld := func(s *apitest.Server) versioned.Interface { return oldclientset.NewForConfigOrDie(s.Config()) }
	for name, tc := range map[string]struct {
		client  func(*apitest.Server) versioned.Interface
		foreign bool
		want    string
	}{
		"generated":      {client: func(s *apitest.Server) versioned.Interface { return s.Clientset() }},
		"old":            {client: onOld},
		"a wrapped fake": {client: func(*apitest.Server) versioned.Interface { return overridingWatch(fake.NewSimpleClientset()) }},
		"a wrapper":      {client: func(s *apitest.Server) versioned.Interface { return overridingWatch(s.Clientset()) }, want: "overrides List or Watch"},
		"a wrapped old":  {client: func(s *apitest.Server) versioned.Interface { return overridingWatch(onOld(s)) }, want: "overrides List or Watch"},
		"foreign":        {client: func(s *apitest.Server) versioned.Interface { return s.Clientset() }, foreign: true, want: "its constructor's ListerWatcher"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := apitest.New()
				f := newFixture(t, tc.client(server), factory.WithNamespaces("desert", "east"))
				if f.server = server; tc.foreign {
					f.useStock(asItIs)
				}
				lines := make(chan string, 10)
				ctx := klog.NewContext(t.Context(), funcr.New(func(_, line string) { lines <- line }, funcr.Options{}))
				for range 2 {
					f.stop()
					f.factory.StartWithContext(ctx)
					f.waitForFresh()
				}

				got := f.status().GlobalScheme
				if (got == "") != (tc.want == "") || !strings.Contains(got, tc.want) || !strings.Contains(f.factory.InformerStatus().String(), got) {
					t.Errorf("the reason is %q, want %q in it and in\n%v", got, tc.want, f.factory.InformerStatus())
				}
				if tc.want == "" {
					expectLog(t, lines)
				} else {
					expectLog(t, lines, tc.want)
				}
			})
		})
	}
}

func TestAReloadToAPlainClientsetEndsTheUseOfTheGlobalScheme(t *testing.T) {
	bubble(t, func(f *fixture) {
		f.sync()
		for _, wrap := range []func(versioned.Interface) versioned.Interface{overridingWatch, unwrapped} {
			client := wrap(f.server.Clientset())
			f.reload(externalversions.WithClient(client))
			if _, wrapped := client.(wrappedClientset); wrapped != (f.status().GlobalScheme != "") {
				t.Errorf("on a %T the reason is %q", client, f.status().GlobalScheme)
			}
		}
	})
}

func TestAnOldClientsetGetsOurRequests(t *testing.T) {
	bubble(t, func(outer *fixture) {
		f := newFixture(outer.T, oldclientset.NewForConfigOrDie(outer.server.Config()), externalversions.WithNamespace(apitest.Namespace))
		f.server = outer.server
		f.sync()
		f.stop()
		f.server.Delete("b")
		f.server.WriteElsewhere()
		f.start()
		f.expectCalls("delete b=1")
		// Through the client's own List, the proof would be of whole objects.
		f.expectCounts(map[string]int{apitest.Watch: 1, apitest.Metadata: 2})
	})
}
