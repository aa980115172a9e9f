package peek_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned/fake"
	typed "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1"
	fakegarden "github.com/safeinformer/safeinformer/generate/example/clientset/versioned/typed/garden/v1/fake"
	"github.com/safeinformer/safeinformer/internal/oldclientset"
	"github.com/safeinformer/safeinformer/internal/oldclientset/typed/garden"
	"github.com/safeinformer/safeinformer/internal/peek"
)

type (
	client = typed.CactusInterface

	embeds               struct{ client }
	overridesGet         struct{ client }
	overridesList        struct{ client }
	overridesWatch       struct{ client }
	embedsOverride       struct{ overridesList }
	overridesInst[T any] struct{ client }
	mixes                struct {
		embeds
		watcher
	}
	watcher struct{}
	oldFake struct {
		client
		Fake *fakegarden.FakeGardenV1
	}
	// A nil pointer stands between these and a field that has the name of an old client's.
	embedsNil struct {
		client
		*options
	}
	embedsNilFake struct {
		client
		*fake.Clientset
	}
	options struct{ ns string }
)

func (overridesGet) Get(context.Context, string, metav1.GetOptions) (*gardenv1.Cactus, error) {
	return nil, context.Canceled
}

func (o overridesList) List(ctx context.Context, options metav1.ListOptions) (*gardenv1.CactusList, error) {
	return o.client.List(ctx, options)
}

func (o *overridesWatch) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return o.client.Watch(ctx, options)
}

func (overridesInst[T]) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, context.Canceled
}

func (watcher) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, context.Canceled
}

func TestTypedClient(t *testing.T) {
	stock := typed.NewForConfigOrDie(&rest.Config{Host: "localhost"}).Cacti("desert")
	faked := fake.NewSimpleClientset().GardenV1().Cacti("desert")
	old := oldclientset.NewForConfigOrDie(&rest.Config{Host: "localhost"}).GardenV1().Cacti("desert")
	cycle := &embeds{}
	cycle.client = cycle

	for name, tc := range map[string]struct {
		client       client
		direct, fake bool
	}{
		"generated":                           {client: stock, direct: true},
		"embedded":                            {client: embeds{&embeds{stock}}, direct: true},
		"another method overridden":           {client: overridesGet{stock}, direct: true},
		"List overridden":                     {client: overridesList{stock}},
		"List overridden, held by pointer":    {client: &overridesList{stock}},
		"Watch overridden":                    {client: &overridesWatch{stock}},
		"overridden further in":               {client: embeds{embedsOverride{overridesList{stock}}}},
		"overridden by a generic type":        {client: overridesInst[int]{stock}},
		"overridden by another embedded one":  {client: mixes{embeds: embeds{stock}}},
		"on another kind of REST client":      {client: typed.New(&restfake.RESTClient{}).Cacti("desert")},
		"nil":                                 {},
		"beside a nil pointer":                {client: embedsNil{client: stock}, direct: true},
		"beside a nil fake":                   {client: embedsNilFake{client: stock}, direct: true},
		"beside a pointer":                    {client: embedsNil{stock, &options{ns: "other"}}, direct: true},
		"a cycle":                             {client: cycle},
		"old":                                 {client: old, direct: true},
		"old, embedded":                       {client: embeds{old}, direct: true},
		"old, List overridden":                {client: overridesList{old}},
		"old, on another kind of REST client": {client: garden.NewCacti(&restfake.RESTClient{}, "desert")},
		"an old fake":                         {client: &oldFake{Fake: &fakegarden.FakeGardenV1{Fake: &clienttesting.Fake{}}}, fake: true},
		"a fake":                              {client: faked, fake: true},
		"a wrapped fake":                      {client: overridesList{faked}, fake: true},
	} {
		got := peek.TypedClient(tc.client)
		if direct := got.REST != nil; direct != tc.direct || got.Fake != tc.fake || (got.Opaque == "") != (tc.direct || tc.fake) {
			t.Errorf("%s: got %+v", name, got)
		}
		if tc.direct && (got.Resource != "cacti" || got.Namespace != "desert" || got.Accept != "application/json, */*") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// handWritten has the fields of an old client, and may do anything with them.
type handWritten struct {
	client rest.Interface
	ns     string
}

func (h *handWritten) List(ctx context.Context, _ metav1.ListOptions) (*gardenv1.CactusList, error) {
	return nil, h.client.Get().Namespace(h.ns).Resource("cacti").Do(ctx).Error()
}

func (h *handWritten) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	return h.client.Get().Namespace(h.ns).Resource("cacti").Watch(ctx)
}

func TestAHandWrittenClientIsOpaque(t *testing.T) {
	if got := peek.TypedClient(&handWritten{client: typed.NewForConfigOrDie(&rest.Config{Host: "localhost"}).RESTClient()}); got.REST != nil {
		t.Errorf("got %+v", got)
	}
}
