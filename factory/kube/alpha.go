package kube

import (
	"fmt"
	"reflect"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/internalinterfaces"
)

// A group that has only alpha versions may come or go with any minor of client-go, so its package
// cannot be imported. The compiler infers the result type of its accessor from client-go's factory.

// stockGroups has an accessor for each such group. It is client-go's if there is one, since Go
// picks the method that is embedded least deeply, and otherwise a stand-in.
type stockGroups struct {
	informers.SharedInformerFactory
	oneLevelDeeper
}

type oneLevelDeeper struct{ absentGroups }

// absentGroups has the stand-ins. No interface has their signatures, so nothing calls them.
type absentGroups struct{}

func (absentGroups) Internal() struct{}  { return struct{}{} }
func (absentGroups) Lifecycle() struct{} { return struct{}{} }

// withAlphaGroups adds the accessors of those groups to a factory.
type withAlphaGroups[Internal, Lifecycle any] struct {
	*sharedInformerFactory
	internal  func(stockGroups) Internal
	lifecycle func(stockGroups) Lifecycle
}

func addAlphaGroups[I, L any](f *sharedInformerFactory, internal func(stockGroups) I, lifecycle func(stockGroups) L) *withAlphaGroups[I, L] {
	return &withAlphaGroups[I, L]{f, internal, lifecycle}
}

func (f *withAlphaGroups[I, L]) Internal() I  { return newGroup(f.sharedInformerFactory, f.internal) }
func (f *withAlphaGroups[I, L]) Lifecycle() L { return newGroup(f.sharedInformerFactory, f.lifecycle) }

// newGroup does what the New of the group's package would. It has a factory of client-go's make
// the group, and then points the group at f.
func newGroup[G any](f *sharedInformerFactory, accessor func(stockGroups) G) G {
	requester, namespace, tweak := f.scope()
	stock := informers.NewSharedInformerFactoryWithOptions(nil, 0, informers.WithNamespace(namespace), informers.WithTweakListOptions(tweak))
	group := accessor(stockGroups{SharedInformerFactory: stock})
	for _, field := range reflect.ValueOf(group).Elem().Fields() {
		if field.Type() == reflect.TypeFor[internalinterfaces.SharedInformerFactory]() {
			*(*internalinterfaces.SharedInformerFactory)(field.Addr().UnsafePointer()) = requester
			return group
		}
	}
	// An accessor cannot fail, and informers that no factory starts would hang the program.
	panic(fmt.Sprintf("client-go's %T has no field for its factory: upgrade safeinformer", group))
}
