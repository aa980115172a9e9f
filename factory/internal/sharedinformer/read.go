package sharedinformer

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are why a key or a namespace that the store lacks may exist on the server. Any other reason may pass.
var (
	// ErrNeverRead says that the namespace has never been in the informer's scope.
	ErrNeverRead = errors.New("its namespace is not read")
	// ErrLeftOut says that the program has taken it out of the scope.
	ErrLeftOut = errors.New("a reload, a filter or a shard has left it out, if it exists")

	errNotListed = errors.New("its namespace has not been listed")
)

// Find returns the object that is stored under key. If there is none it returns nil, with an
// error if that says nothing about the server. A kind that is not installed has no objects.
func (i *Informer) Find(key string) (any, error) {
	found := i.store.Lookup(key)
	if found.Stored {
		return found.Item.Object, nil
	}
	namespace, _, namespaced := strings.Cut(key, "/")
	if !namespaced {
		namespace = metav1.NamespaceAll
	}
	s := i.driver.snapshot().desired.streamFor(namespace)
	if err := i.whyNotRead(s, namespace); err != nil {
		return nil, err
	}
	switch status := s.loop.Status(); {
	case s.absent(status) && status.Missing:
		return nil, nil
	case status.SetAside[key] != nil:
		return nil, fmt.Errorf("it has been set aside: %w", status.SetAside[key])
	case found.Stream == nil:
		return nil, errNotListed
	case !found.Absent:
		return nil, ErrLeftOut
	default:
		return nil, nil
	}
}

// Reads returns nil if the store shows a namespace, and otherwise why it does not.
func (i *Informer) Reads(namespace string) error {
	s := i.driver.snapshot().desired.streamFor(namespace)
	if err := i.whyNotRead(s, namespace); err != nil {
		return err
	}
	if i.store.Lookup(namespace+"/").Stream == nil && !s.absent(s.loop.Status()) {
		return errNotListed
	}
	return nil
}

// whyNotRead returns an error if there is no stream, or if the server refuses its optional namespace.
func (i *Informer) whyNotRead(s *stream, namespace string) error {
	if s == nil {
		return i.driver.whyNoStream(namespace)
	}
	if !s.isOptional(s.spec.Load()) {
		return nil
	}
	if status := s.loop.Status(); status.IsForbidden() && !status.Polling {
		return s.explain(status.Err)
	}
	return nil
}

// ProofFailure returns why the proofs of freshness that are in progress keep failing, or nil.
func (i *Informer) ProofFailure() error {
	var errs []error
	for _, s := range i.driver.snapshot().desired.streams {
		if failure := s.loop.Status().ProofErr; failure != nil {
			errs = append(errs, s.explain(failure))
		}
	}
	return oneLine(errs)
}

// Failure returns the last error of each stream that is not working, or nil if there is none.
// A stream keeps its error until it has a watch again, but is working once a list is coming in.
func (i *Informer) Failure() error {
	now := i.driver.snapshot()
	if now.session != nil && errors.Is(now.session.Err(), ErrCannotRun) {
		return now.session.Err()
	}
	var errs []error
	for _, s := range now.desired.streams {
		status := s.loop.Status()
		if receiving := status.Listing && status.Received > 0; status.Err != nil && !receiving && !s.absent(status) {
			errs = append(errs, s.explain(status.Err))
		}
	}
	return oneLine(errs)
}
