package scheme

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
)

// Registry is a scheme that is safe to read and to register into at the same
// time. The zero value is an empty registry.
type Registry struct {
	writer  sync.Mutex
	current atomic.Pointer[Snapshot] // nil until something is published
}

// empty is what a Registry reads before its first registration.
var empty = newSnapshot(runtime.NewScheme())

// New returns a registry that holds what the given functions register. They are
// typically the AddToScheme functions of API packages.
func New(register ...func(*runtime.Scheme) error) (*Registry, error) {
	r := &Registry{}
	if err := r.Register(register...); err != nil {
		return nil, err
	}
	return r, nil
}

// From returns a registry that starts as a copy of s, or empty if s is nil.
// Nothing may write to s during the call. Later writes to s do not reach the
// registry.
func From(s *runtime.Scheme) *Registry {
	r := &Registry{}
	if s != nil {
		r.current.Store(newSnapshot(clone(s)))
	}
	return r
}

// Register applies the functions, in order, to a copy of the current snapshot
// and publishes the result. If one returns an error or panics, Register returns
// an error and publishes nothing.
//
// The functions may read r, but must not call its Register.
func (r *Registry) Register(register ...func(*runtime.Scheme) error) error {
	if len(register) == 0 {
		return nil
	}
	r.writer.Lock()
	defer r.writer.Unlock()

	draft := r.Copy()
	for i, add := range register {
		if err := apply(add, draft); err != nil {
			return fmt.Errorf("scheme registration %d of %d: %w", i+1, len(register), err)
		}
	}
	// A function may have kept the draft, so readers get a copy of it.
	r.current.Store(newSnapshot(clone(draft)))
	return nil
}

// apply turns a panic into an error: Scheme reports conflicts by panicking.
func apply(add func(*runtime.Scheme) error, draft *runtime.Scheme) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w", cause)
		default:
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if add == nil {
		return errors.New("the function is nil")
	}
	return add(draft)
}

// Snapshot returns what is registered now. Later registrations do not change it.
func (r *Registry) Snapshot() *Snapshot {
	if s := r.current.Load(); s != nil {
		return s
	}
	return empty
}

// Copy returns a private copy of the current snapshot, for APIs that demand a
// *runtime.Scheme. It is as unsafe for concurrent writes as any other Scheme.
func (r *Registry) Copy() *runtime.Scheme {
	return clone(r.Snapshot().scheme)
}
