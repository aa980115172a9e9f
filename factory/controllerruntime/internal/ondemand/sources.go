package ondemand

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
	"github.com/safeinformer/safeinformer/factory/internal/watchset"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Config describes the sources of one informer.
type Config struct {
	Names *Names
	// BySelector reads what a stream's selectors match, and ByName reads one name.
	BySelector, ByName sharedinformer.SourceFactory
	// Informer returns the one that they fill.
	Informer func() *sharedinformer.Informer
	// Lifetime returns how long a watch in a namespace lasts after its last read. Zero is for ever.
	Lifetime func(namespace string) time.Duration
	// HasHandlers reports whether any representation of the kind has some. Room applies while one does.
	HasHandlers func() bool
	Room        Room
	// OnOtherScope is called if the server's answers suggest that the kind has gained or lost its namespaces.
	OnOtherScope func()
}

// Room is how many names of a kind may be in use before a watch that has outlived its lifetime is ended.
// Until then it stays, since a program may read an object only when its handlers hear of a change.
type Room struct {
	// Existing is for the watch of an object that is stored, and Absent for any other.
	Existing, Absent int
}

// Sources is the [sharedinformer.SourceFactory] of an informer whose objects are read on demand.
type Sources struct {
	config Config
	lists  *listwatch.ListLimit
	recent listwatch.RecentList
}

// NewSources makes no request.
func NewSources(c Config) *Sources {
	return &Sources{config: c, lists: listwatch.NewListLimit(maxOpening)}
}

// noSelector stands in a stream's key for the selectors of one that has none. It is never sent.
var noSelector = metav1.ListOptions{FieldSelector: metav1.ObjectNameField + "=<on demand>"}

// Mark tells the store that the streams which have no selector do not list everything. In a reload,
// it would otherwise take for deleted whatever an earlier selector had brought.
func Mark(scope watchset.Scope) {
	for namespace, target := range scope {
		var selectors metav1.ListOptions
		if target.Selection.Impose(&selectors); selectors.LabelSelector == "" && selectors.FieldSelector == "" {
			filter := target.Selection.Filter
			target.Selection, _ = config.SelectionOf(noSelector) // It is well formed.
			target.Selection.Filter = filter
			scope[namespace] = target
		}
	}
}

// Server implements [sharedinformer.SourceFactory].
func (s *Sources) Server(key watchset.Key) string { return s.config.BySelector.Server(key) }

// IsClusterScoped implements [sharedinformer.SourceFactory].
func (s *Sources) IsClusterScoped(ctx context.Context, key watchset.Key) (bool, error) {
	return s.config.BySelector.IsClusterScoped(ctx, key)
}

// NewLoop implements [sharedinformer.SourceFactory].
func (s *Sources) NewLoop(sink listwatch.Sink, options sharedinformer.LoopOptions) sharedinformer.Loop {
	if options.Key.Namespace == config.NoNamespace {
		return s.config.BySelector.NewLoop(sink, options)
	}
	l := &Loop{
		sources: s, names: s.config.Names, options: options, sink: sink,
		listed: make(chan struct{}), watches: map[cache.ObjectName]*watch{},
	}
	if except := options.Key.Except; except != "" {
		l.except = sets.New(strings.Split(except, ",")...)
	}
	var selectors metav1.ListOptions
	if options.Key.Selection.Impose(&selectors); selectors.FieldSelector != noSelector.FieldSelector {
		l.selected = s.config.BySelector.NewLoop(selectedSink{l}, options)
	}
	if selectors.FieldSelector == "" {
		l.byLabels, _ = labels.Parse(selectors.LabelSelector) // The server answers for a malformed selector.
	}
	return l
}

// CanList reports whether a selector brings all the objects that a list of a namespace, or with "" of all, is to have.
func (s *Sources) CanList(namespace string) bool {
	informer := s.config.Informer()
	loops := []sharedinformer.Loop{informer.LoopOf(namespace).Loop}
	if namespace == metav1.NamespaceAll {
		loops = informer.Loops()
	}
	for _, loop := range loops {
		if l, ours := loop.(*Loop); ours && l.selected == nil {
			return false
		}
	}
	return true
}

// IsOnlyByName reports whether a stored object is there only because it was asked for, and is outside the selector.
func (s *Sources) IsOnlyByName(obj metav1.Object) bool {
	l, ours := s.config.Informer().LoopOf(obj.GetNamespace()).Loop.(*Loop)
	if !ours {
		return false
	}
	shown := l.watchOf(cache.MetaObjectToName(obj)).shownState()
	// The selector's watch may have yet to bring an object that has just been given the labels.
	return shown != nil && !shown.selected && (l.byLabels == nil || !l.byLabels.Matches(labels.Set(obj.GetLabels())))
}
