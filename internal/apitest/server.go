// Package apitest is an API server that lives in memory, for tests and benchmarks.
//
// It is an http.RoundTripper with no goroutine and no socket, so tests drive real
// clientsets through it inside a synctest bubble. It shows logic only: what it
// assumes of a server is checked against real ones in hack/e2e.
package apitest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// Server holds objects of any kind, under one series of versions. It tells kinds apart by
// their resources alone.
type Server struct {
	// Host is for the clients that are made from then on.
	Host string

	mu      sync.Mutex
	changed chan struct{} // closed and replaced at every change
	version int
	kinds   map[string]Kind // by resource
	objects map[key]Object
	history []change
	// recordings are by resource and namespace. They are served in place of objects.
	recordings map[key]*Recording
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

// key is a resource, and a name within it.
type key struct{ resource, name string }

type change struct {
	version  int
	resource string
	event    watch.EventType
	// after is the object as the change left it, and before as it found it, or nil.
	after, before Object
}

// New returns a server that has the example API, and no objects.
func New() *Server {
	return &Server{
		Host: "http://localhost", changed: make(chan struct{}), version: 1, credit: -1, rewrite: slices.Clone[[]byte],
		kinds: map[string]Kind{Cacti.Resource: Cacti}, objects: map[key]Object{}, recordings: map[key]*Recording{},
	}
}

// Config returns a client configuration that reaches s. It has client-go's default rate limit.
func (s *Server) Config() *rest.Config { return &rest.Config{Host: s.Host, Transport: s} }

// edit changes the server and wakes its watches.
func (s *Server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Serve installs a kind.
func (s *Server) Serve(kind Kind) { s.edit(func() { s.kinds[kind.Resource] = kind }) }

// Store creates or updates an object, which the server then owns.
func (s *Server) Store(kind Kind, obj Object) { s.store(key{kind.Resource, NameOf(obj)}, kind, obj) }

func (s *Server) store(key key, kind Kind, obj Object) {
	s.edit(func() {
		s.version++
		event, uid := watch.Added, types.UID(fmt.Sprintf("%s-%d", key.name, s.version))
		old := s.objects[key]
		if old != nil {
			event, uid = watch.Modified, old.GetUID()
		}
		obj.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
		obj.SetUID(uid)
		obj.SetResourceVersion(strconv.Itoa(s.version))
		s.objects[key] = obj
		s.history = append(s.history, change{s.version, kind.Resource, event, obj, old})
	})
}

// Remove deletes the object for which NameOf returns name, if it exists.
func (s *Server) Remove(kind Kind, name string) {
	s.edit(func() {
		key := key{kind.Resource, name}
		if old, ok := s.objects[key]; ok {
			s.version++
			delete(s.objects, key)
			s.history = append(s.history, change{s.version, kind.Resource, watch.Deleted, atVersion(old, s.version), old})
		}
	})
}

// atVersion returns a copy of an object that has another version.
func atVersion(obj Object, version int) Object {
	obj = obj.DeepCopyObject().(Object)
	obj.SetResourceVersion(strconv.Itoa(version))
	return obj
}

// Rewind makes the server forget its history and go back to an earlier version.
func (s *Server) Rewind(version int) {
	s.edit(func() {
		s.version, s.history = version, nil
		maps.DeleteFunc(s.objects, func(_ key, obj Object) bool { return Version(obj) > version })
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

// NameOf returns the name under which the server knows an object.
func NameOf(obj metav1.Object) string {
	if namespace := obj.GetNamespace(); namespace != Namespace && namespace != "" {
		return namespace + "/" + obj.GetName()
	}
	return obj.GetName()
}

// Version returns an object's resource version as a number.
func Version(obj metav1.Object) int {
	version, _ := strconv.Atoi(obj.GetResourceVersion()) // An empty one counts as 0.
	return version
}
