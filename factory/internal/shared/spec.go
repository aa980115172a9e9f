package shared

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Connector returns the source for one run of one namespace's feed. It makes no
// request.
type Connector func(namespace string, build config.ObjectOptions) (listwatch.Source, error)

// Origin is where objects come from. One of its fields is set, and another client
// means another Origin.
type Origin struct {
	Connect Connector
	// Construct returns a new informer that is not ours, for one run.
	Construct func() cache.SharedIndexInformer
}

// Spec is what a reload can change about an informer.
type Spec struct {
	Origin *Origin
	// Namespaces is not empty. A single "" means all.
	Namespaces []string
	Tweak      func(*metav1.ListOptions)
	// Selection is what Tweak selected when the spec was made.
	Selection config.Selection
	Build     config.ObjectOptions
	Resync    time.Duration
	// Backlog is how many updates may wait for a handler before they merge. Zero is
	// the default, and below zero they never do.
	Backlog int
	Tuning  listwatch.Tuning
}

// identity is what decides a feed's contents. A reload keeps the feeds whose
// identity it leaves as it is.
type identity struct {
	// place changes with the server, and whenever that cannot be ruled out.
	place     int
	namespace string
	selection config.Selection
	build     config.ObjectOptions
}

// layout is a set of feeds that together fill the store. It does not change.
type layout struct {
	feeds []*feed
	// superseded is closed when another layout is wanted.
	superseded chan struct{}
}

func newLayout(feeds []*feed) *layout { return &layout{feeds, make(chan struct{})} }

// Config returns what the informer was built with.
func (i *Informer) Config() Config { return i.config }

// Adopt puts the informer under a factory. The factory's transform replaces the
// constructor's, as in client-go, unless the constructor has started the informer.
func (i *Informer) Adopt(spec Spec) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.adopted = true
	if i.current != nil {
		return
	}
	if transform := config.Value(spec.Build.Transform); transform != nil {
		i.transform = transform
	}
	i.setSpecLocked(spec)
}

func (i *Informer) setSpecLocked(spec Spec) {
	i.backlog.Store(int64(spec.Backlog))
	if spec.Resync != i.spec.Resync {
		i.changeResyncLocked(spec.Resync)
	}
	i.spec = spec
}

// transformLocked returns the transform that goes with spec. One from SetTransform
// stays until an option sets another.
func (i *Informer) transformLocked(spec Spec) cache.TransformFunc {
	if spec.Build.Transform != i.spec.Build.Transform {
		return config.Value(spec.Build.Transform)
	}
	return i.transform
}

func (i *Informer) identitiesLocked(spec Spec, place int) []identity {
	namespaces := spec.Namespaces
	if i.clusterScoped {
		namespaces = []string{metav1.NamespaceAll}
	}
	identities := make([]identity, len(namespaces))
	for n, namespace := range namespaces {
		identities[n] = identity{place, namespace, spec.Selection, spec.Build}
	}
	return identities
}

func byIdentity(feeds ...*feed) map[identity]*feed {
	found := make(map[identity]*feed, len(feeds))
	for _, f := range feeds {
		found[f.identity] = f
	}
	return found
}

// arrangeLocked returns the feeds that the spec calls for, running if the informer
// is. It takes those that it has, then candidates, and makes the rest. The others
// are retired.
func (i *Informer) arrangeLocked(candidates []*feed) (feeds []*feed) {
	spare := byIdentity(slices.Concat(candidates, i.wanted.Load().feeds)...)
	for _, id := range i.identitiesLocked(i.spec, i.place) {
		f, had := spare[id]
		delete(spare, id)
		if !had {
			f = i.newFeedLocked(id, i.spec, i.HasSynced())
		}
		f.candidate.Store(false)
		moved := f.origin != i.spec.Origin
		f.followLocked(i.spec)
		if (moved || !had) && i.runningLocked() {
			f.startLocked(i.current)
		}
		feeds = append(feeds, f)
	}
	for _, f := range spare {
		f.retireLocked()
	}
	return feeds
}

func (i *Informer) wantLocked(feeds []*feed) { close(i.wanted.Swap(newLayout(feeds)).superseded) }

// learnScope acts on what a dynamic informer's feed has found out: that its
// resource has no namespaces, or that it is gone and may come back with them.
func (i *Informer) learnScope(f *feed, status listwatch.Status) {
	clusterScoped := status.Err != nil && errors.Is(status.Err, listwatch.ErrClusterScoped)
	gone := status.Missing && status.Lists > 0
	if !clusterScoped && !gone {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if !f.retired.Load() && i.clusterScoped != clusterScoped {
		i.clusterScoped = clusterScoped
		i.wantLocked(i.arrangeLocked(nil))
		i.settleSoonLocked()
	}
}
