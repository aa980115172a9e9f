package source

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/safeinformer/safeinformer/internal/coalesce"
	"github.com/safeinformer/safeinformer/internal/wire"
)

// LateResource is the resource of a kind that is not installed yet, whose plural only
// discovery can tell. The streams of one informer share it.
type LateResource struct {
	Kind schema.GroupVersionKind

	found  atomic.Pointer[metav1.APIResource]
	lookup coalesce.Request[*metav1.APIResource]
}

// Found returns the resource, or nil if it has not been seen yet.
func (r *LateResource) Found() *metav1.APIResource { return r.found.Load() }

// Source returns one that gives a 404 until discovery has the kind, and then reads from what
// connect returns for its resource. connect must return a source on a real client.
func (r *LateResource) Source(connect func(resource string) (Source, error)) (Source, error) {
	if found := r.Found(); found != nil {
		return connect(found.Name)
	}
	standIn, err := connect(strings.ToLower(r.Kind.Kind))
	if err != nil {
		return nil, err
	}
	discovery, ok := standIn.(*restSource)
	if !ok {
		return nil, fmt.Errorf("%v is not installed, and this client cannot ask discovery for it", r.Kind)
	}
	return &lateSource{resource: r, discovery: discovery, connect: connect}, nil
}

// find asks discovery, unless another stream has asked since the call.
func (r *LateResource) find(ctx context.Context, discovery *restSource) (*metav1.APIResource, error) {
	if found := r.Found(); found != nil {
		return found, nil
	}
	return r.lookup.Do(ctx, coalesce.Now(), func() (*metav1.APIResource, error) {
		served, err := discovery.discover(Unthrottled(ctx))
		if err != nil {
			return nil, err
		}
		for _, resource := range served {
			if resource.Kind == r.Kind.Kind && !strings.Contains(resource.Name, "/") {
				r.found.Store(&resource)
				return &resource, nil
			}
		}
		return nil, errNotDiscovered
	})
}

type lateSource struct {
	resource  *LateResource
	discovery *restSource
	connect   func(resource string) (Source, error)
	connected atomic.Pointer[Source]
}

// onceFound calls request with the source for the resource.
func onceFound[T any](ctx context.Context, s *lateSource, request func(Source) (T, error)) (none T, _ error) {
	if s.connected.Load() == nil {
		found, err := s.resource.find(ctx, s.discovery)
		if err != nil {
			return none, err
		}
		source, err := s.connect(found.Name)
		if err != nil {
			return none, err
		}
		s.connected.CompareAndSwap(nil, &source)
	}
	return request(*s.connected.Load())
}

func (s *lateSource) List(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	return onceFound(ctx, s, func(source Source) (metav1.ListMeta, error) { return source.List(ctx, options, visit) })
}

func (s *lateSource) ListMetadata(ctx context.Context, options metav1.ListOptions, visit func(Payload) error) (metav1.ListMeta, error) {
	return onceFound(ctx, s, func(source Source) (metav1.ListMeta, error) { return source.ListMetadata(ctx, options, visit) })
}

func (s *lateSource) Watch(ctx context.Context, options metav1.ListOptions) (Stream, error) {
	return onceFound(ctx, s, func(source Source) (Stream, error) { return source.Watch(ctx, options) })
}

func (s *lateSource) IsClusterScoped(ctx context.Context) (bool, error) {
	found, err := s.resource.find(ctx, s.discovery)
	return err == nil && !found.Namespaced, err
}

func (s *lateSource) DecodingWith(options wire.Options) Source {
	return &lateSource{resource: s.resource, discovery: s.discovery, connect: func(resource string) (Source, error) {
		source, err := s.connect(resource)
		if err != nil {
			return nil, err
		}
		return source.(Decoder).DecodingWith(options), nil
	}}
}

func (s *lateSource) Abilities() Abilities { return s.discovery.Abilities() }
func (s *lateSource) Server() string       { return s.discovery.Server() }
