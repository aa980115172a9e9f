package sharedinformer

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNotRead = errors.New("its namespace is not read")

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
	if err := whyNotRead(s); err != nil {
		return nil, err
	}
	switch status := s.loop.Status(); {
	case s.absent(status):
		return nil, nil
	case status.SetAside[key] != nil:
		return nil, fmt.Errorf("it has been set aside: %w", status.SetAside[key])
	case found.Stream == nil:
		return nil, errNotRead
	case !found.Absent:
		return nil, errors.New("a reload, a filter or a shard may have left it out")
	default:
		return nil, nil
	}
}

// Reads returns nil if the store shows a namespace, and otherwise why it does not.
func (i *Informer) Reads(namespace string) error {
	s := i.driver.snapshot().desired.streamFor(namespace)
	if err := whyNotRead(s); err != nil {
		return err
	}
	if i.store.Lookup(namespace+"/").Stream == nil && !s.absent(s.loop.Status()) {
		return errNotRead
	}
	return nil
}

// whyNotRead returns an error if there is no stream, or if the server refuses its optional namespace.
func whyNotRead(s *stream) error {
	if s == nil {
		return errNotRead
	}
	if !s.isOptional(s.spec.Load()) {
		return nil
	}
	if status := s.loop.Status(); status.IsForbidden() {
		return s.explain(status.Err)
	}
	return nil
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
