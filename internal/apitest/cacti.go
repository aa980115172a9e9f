package apitest

import (
	"cmp"
	"context"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/clientset/versioned"
)

// Namespace is where a cactus is, unless its name is "namespace/name".
const Namespace = "desert"

// Cacti is the kind that most tests use. Every server has it.
var Cacti = Kind{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Cactus"), Resource: "cacti"}

// bystanders are the example API's other kinds. Every server has them too, and their watches
// send nothing unless Serve is called for them.
var bystanders = []Kind{
	{GroupVersionKind: gardenv1.SchemeGroupVersion.WithKind("Greenhouse"), Resource: "greenhouses", ClusterScoped: true},
	{GroupVersionKind: schema.GroupVersionKind{Group: "weather.example.com", Version: "v1", Kind: "Forecast"}, Resource: "forecasts"},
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

// Put creates or updates a cactus. Its label "water" is "odd" or "even".
func (s *Server) Put(name string, water int32) {
	namespace, short := path.Split(name)
	cactus := &gardenv1.Cactus{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(strings.TrimSuffix(namespace, "/"), Namespace), Name: short,
			Labels: map[string]string{"water": [...]string{"even", "odd"}[water&1]},
		},
		Spec: gardenv1.CactusSpec{Water: water},
	}
	s.store(key{Cacti.Resource, name}, Cacti, cactus)
}

// Delete deletes a cactus, if it exists.
func (s *Server) Delete(name string) { s.Remove(Cacti, name) }

// Tamper changes a cactus and not its version, as a restored store can.
func (s *Server) Tamper(name string, water int32) {
	s.edit(func() {
		cactus := s.cactusLocked(name)
		cactus.Spec.Water = water
		s.objects[key{Cacti.Resource, name}] = cactus
	})
}

// Get returns a copy of a cactus as a client would get it, or nil.
func (s *Server) Get(name string) *gardenv1.Cactus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cactusLocked(name)
}

func (s *Server) cactusLocked(name string) *gardenv1.Cactus {
	cactus, _ := s.objects[key{Cacti.Resource, name}].(*gardenv1.Cactus)
	return cactus.DeepCopy()
}

// Cacti returns the cacti that the server holds, by name.
func (s *Server) Cacti() []*gardenv1.Cactus {
	cacti, _ := s.Snapshot()
	return cacti
}

// Snapshot returns what Cacti does, and the server's version at that moment.
func (s *Server) Snapshot() (cacti []*gardenv1.Cactus, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cacti = []*gardenv1.Cactus{}
	for _, obj := range s.selectLocked(everyObjectOf(Cacti)) {
		cacti = append(cacti, obj.(*gardenv1.Cactus))
	}
	return cacti, s.version
}
