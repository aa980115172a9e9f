package sharedinformer

import (
	"context"

	"k8s.io/apimachinery/pkg/sharding"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/source"
)

// SourceFactory is where an informer's objects come from. Another client means a
// factory that is not equal.
type SourceFactory interface {
	// NewLoop makes no request, and calls no code of the program's.
	NewLoop(listwatch.Sink, LoopOptions) Loop
	// Server is as in [source.Source]. While it is known and stays the same, loops
	// are kept when the factory changes.
	Server(watchset.Key) string
	// IsClusterScoped asks discovery, unless the constructor knew the resource's scope.
	IsClusterScoped(context.Context, watchset.Key) (bool, error)
}

// Loop fills the sink of one stream. Its methods are those of [listwatch.Loop]. Where they
// take a factory, that is the loop's own or one for the same server.
type Loop interface {
	// Run fails only if there is no way to make a request.
	Run(context.Context, SourceFactory) error
	Probe(ctx context.Context, from SourceFactory, retry func(*listwatch.Error) bool) error
	Tune(listwatch.Tuning)
	Status() listwatch.Status
	Version() string
	Applied() string
	WaitForFresh(ctx context.Context, since listwatch.Moment) error
	WaitForVersion(ctx context.Context, version string, since listwatch.Moment) error
}

// LoopOptions are those of [listwatch.Options], with client-go's kind of error handler.
type LoopOptions struct {
	listwatch.Options
	Key watchset.Key
	// Selector is what Keep and Shard come from. It is nil unless the program has set one.
	Selector sharding.Selector
	// ErrorHandler is nil unless the program has set one.
	ErrorHandler cache.WatchErrorHandlerWithContext
	// Guard wraps whichever error handler the loop calls. For nil it returns the default one.
	Guard func(cache.WatchErrorHandlerWithContext) cache.WatchErrorHandlerWithContext
}

// Connect returns a factory of our own loops. It calls connect, which makes no request,
// for each run of each stream.
func Connect(connect func(namespace string, objects config.ObjectOptions) (source.Source, error)) SourceFactory {
	return &connector{func(key watchset.Key) (source.Source, error) { return connect(key.Namespace, key.Objects) }}
}

// ConnectByKey is [Connect] for sources that depend on a stream's selectors too.
func ConnectByKey(connect func(watchset.Key) (source.Source, error)) SourceFactory {
	return &connector{connect}
}

type connector struct {
	connect func(watchset.Key) (source.Source, error)
}

func (c *connector) Server(key watchset.Key) string {
	source, err := c.connect(key)
	if err != nil {
		return ""
	}
	return source.Server()
}

func (c *connector) IsClusterScoped(ctx context.Context, key watchset.Key) (bool, error) {
	src, err := c.connect(key)
	if err != nil {
		return false, err
	}
	return source.IsClusterScoped(ctx, src)
}

func (*connector) NewLoop(sink listwatch.Sink, options LoopOptions) Loop {
	if options.Key.Namespace == config.NoNamespace {
		return &noNamespaceLoop{sink: sink, options: options}
	}
	handler := options.Guard(options.ErrorHandler)
	// Error handlers take a client-go reflector, to read its names. It never runs.
	names := cache.NewReflectorWithOptions(&cache.ListWatch{}, nil, nil,
		cache.ReflectorOptions{Name: "safeinformer", TypeDescription: options.Description})
	options.OnError = func(ctx context.Context, err error) { handler(ctx, names, err) }
	return &ownLoop{listwatch.New(sink, options.Options), options.Key}
}

type ownLoop struct {
	*listwatch.Loop
	key watchset.Key
}

func (l *ownLoop) Run(ctx context.Context, from SourceFactory) error {
	source, err := from.(*connector).connect(l.key)
	if err == nil {
		l.Loop.Run(ctx, source)
	}
	return err
}

func (l *ownLoop) Probe(ctx context.Context, from SourceFactory, retry func(*listwatch.Error) bool) error {
	source, err := from.(*connector).connect(l.key)
	if err != nil {
		return err
	}
	return l.Loop.Probe(ctx, source, retry)
}
