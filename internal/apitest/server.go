// Package apitest is an API server for the example API that lives in memory.
//
// It is an http.RoundTripper with no goroutine and no socket, so tests drive real
// clientsets through it inside a synctest bubble. It shows logic only: what it
// assumes of a server is checked against real ones in hack/e2e.
package apitest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
)

// Namespace is where a cactus is, unless its name is "namespace/name".
const Namespace = "desert"

// Server holds cacti. Its other collections are always empty.
type Server struct {
	// Host is for the clients that are made from then on.
	Host string

	mu      sync.Mutex
	changed chan struct{} // closed and replaced at every change
	version int
	cacti   map[string]*gardenv1.Cactus
	history []change
	// oldest is the first version from which a watch can start.
	oldest int
	// epoch counts disconnects. A stream from an earlier one is broken.
	epoch int
	// lastFrame, if set, is what a stream from an earlier epoch ends with instead.
	lastFrame []byte
	habits    Habits
	// credit is how many changes open watches may still send; below zero, any number.
	credit int
	// uninstalled says that requests for cacti get a 404.
	uninstalled bool
	// muted has the namespaces whose watches send no changes.
	muted     []string
	rewrite   func([]byte) []byte
	intercept func(Request) (*http.Response, error)
	requests  []Request
	streams   int
}

type change struct {
	version int
	kind    watch.EventType
	// cactus is as the change left it, and before as it found it, or nil.
	cactus, before *gardenv1.Cactus
}

// New returns an empty server.
func New() *Server {
	return &Server{Host: "http://localhost", changed: make(chan struct{}), version: 1, cacti: map[string]*gardenv1.Cactus{}, credit: -1, rewrite: slices.Clone[[]byte]}
}

// Config returns a client configuration that reaches s.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: s.Host, Transport: s, QPS: -1}
}

// Clientset returns a real clientset that reaches s.
func (s *Server) Clientset() versioned.Interface { return versioned.NewForConfigOrDie(s.Config()) }

// ListWatch lists and watches cacti through a clientset's own methods.
func ListWatch(client versioned.Interface) cache.ListerWatcher {
	cacti := client.GardenV1().Cacti(metav1.NamespaceAll)
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return cacti.List(ctx, options)
		},
		WatchFuncWithContext: cacti.Watch,
	}, client)
}

// edit changes the server and wakes its watches.
func (s *Server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Put creates or updates a cactus. Its label "water" is "odd" or "even".
func (s *Server) Put(name string, water int32) {
	s.edit(func() {
		s.version++
		kind, uid := watch.Added, types.UID(fmt.Sprintf("%s-%d", name, s.version))
		old := s.cacti[name]
		if old != nil {
			kind, uid = watch.Modified, old.UID
		}
		namespace, short := path.Split(name)
		s.cacti[name] = &gardenv1.Cactus{
			TypeMeta: metav1.TypeMeta{APIVersion: gardenv1.SchemeGroupVersion.String(), Kind: "Cactus"},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: cmp.Or(strings.TrimSuffix(namespace, "/"), Namespace), Name: short, UID: uid, ResourceVersion: strconv.Itoa(s.version),
				Labels: map[string]string{"water": [...]string{"even", "odd"}[water&1]},
			},
			Spec: gardenv1.CactusSpec{Water: water},
		}
		s.history = append(s.history, change{s.version, kind, s.cacti[name], old})
	})
}

// Delete deletes a cactus, if it exists.
func (s *Server) Delete(name string) {
	s.edit(func() {
		if old, ok := s.cacti[name]; ok {
			s.version++
			last := old.DeepCopy()
			last.ResourceVersion = strconv.Itoa(s.version)
			delete(s.cacti, name)
			s.history = append(s.history, change{s.version, watch.Deleted, last, old})
		}
	})
}

// Tamper changes a cactus and not its version, as a restored store can.
func (s *Server) Tamper(name string, water int32) {
	s.edit(func() {
		s.cacti[name] = s.cacti[name].DeepCopy()
		s.cacti[name].Spec.Water = water
	})
}

// Rewind makes the server forget its history and go back to an earlier version.
func (s *Server) Rewind(version int) {
	s.edit(func() {
		s.version, s.history = version, nil
		maps.DeleteFunc(s.cacti, func(_ string, c *gardenv1.Cactus) bool { return Version(c) > version })
	})
}

// WriteElsewhere moves the version on, as a write to another collection does.
func (s *Server) WriteElsewhere() { s.edit(func() { s.version++ }) }

// Compact forgets the history, so that watches from before now get a 410.
func (s *Server) Compact() { s.edit(func() { s.oldest, s.history = s.version, nil }) }

// Disconnect breaks every open watch.
func (s *Server) Disconnect() { s.EndWatches(nil) }

// EndWatches sends every open watch a last frame, which may be empty, and ends it in good
// order. With nil it breaks them.
func (s *Server) EndWatches(frame []byte) { s.edit(func() { s.epoch, s.lastFrame = s.epoch+1, frame }) }

// Uninstall makes requests for cacti get a 404, and ends each of their watches once it
// has nothing to send. It deletes no cactus.
func (s *Server) Uninstall() { s.edit(func() { s.uninstalled = true }) }

// Install undoes Uninstall.
func (s *Server) Install() { s.edit(func() { s.uninstalled = false }) }

// Allow lets watches send n more changes and then hold the rest back. Below zero
// there is no limit.
func (s *Server) Allow(n int) { s.edit(func() { s.credit = n }) }

// Mute holds back the changes of the watches of these namespaces, and of no others.
// "" stands for a watch of all namespaces.
func (s *Server) Mute(namespaces ...string) { s.edit(func() { s.muted = namespaces }) }

// Rewrite passes every list and event through edit.
func (s *Server) Rewrite(edit func([]byte) []byte) { s.edit(func() { s.rewrite = edit }) }

// Intercept lets reply answer requests. If it returns two nils, the server does.
func (s *Server) Intercept(reply func(Request) (*http.Response, error)) {
	s.edit(func() { s.intercept = reply })
}

// Get returns a copy of a cactus as a client would get it, or nil.
func (s *Server) Get(name string) *gardenv1.Cactus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cacti[name].DeepCopy()
}

// Cacti returns what the server holds, by name.
func (s *Server) Cacti() []*gardenv1.Cactus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sortedLocked()
}

// Snapshot returns what Cacti does, and the server's version at that moment.
func (s *Server) Snapshot() (cacti []*gardenv1.Cactus, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sortedLocked(), s.version
}

func (s *Server) sortedLocked() []*gardenv1.Cactus {
	cacti := make([]*gardenv1.Cactus, 0, len(s.cacti))
	for _, name := range slices.Sorted(maps.Keys(s.cacti)) {
		cacti = append(cacti, s.cacti[name])
	}
	return cacti
}

// TakeRequests returns the requests since it was last called.
func (s *Server) TakeRequests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// OpenWatches returns how many watch replies have not been closed.
func (s *Server) OpenWatches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams
}

// NameOf returns the name under which Put knows a cactus.
func NameOf(cactus metav1.Object) string {
	if namespace := cactus.GetNamespace(); namespace != Namespace && namespace != "" {
		return namespace + "/" + cactus.GetName()
	}
	return cactus.GetName()
}

// Version returns an object's resource version as a number.
func Version(obj metav1.Object) int {
	version, _ := strconv.Atoi(obj.GetResourceVersion()) // An empty one counts as 0.
	return version
}
