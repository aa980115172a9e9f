package sharedinformer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// ErrOutOfScope matches every error which says that the store cannot answer for a key.
var ErrOutOfScope = errors.New("out of the cache's scope")

// Reason is why the store cannot answer for a key.
type Reason int

const (
	// Known means that it can: the key is stored, or the server has no such object that is selected.
	Known Reason = iota
	// NamespaceNeverRead means that the namespace has never been in the informer's scope.
	NamespaceNeverRead
	// NamespaceLeftOut means that a reload or a shard has taken the namespace out.
	NamespaceLeftOut
	// NamespaceRefused means that the namespace is optional, and gets a 403 for now.
	NamespaceRefused
	// NotInstalled means that the kind is optional, and gets a 404 for now.
	NotInstalled
	// NotListed means that the store does not yet show a list of the namespace.
	NotListed
	// SetAside means that the object exists, and is bad.
	SetAside
	// KeyLeftOut means that a reload, a filter or a shard keeps the object out, if it exists.
	KeyLeftOut
	// NotWatched means that objects are read by name, and that nobody has asked for this one.
	NotWatched
)

// Lookup is what an informer knows of one key. A key can be stored and yet unknown, if its
// namespace is not being read: the store then has what it had before.
type Lookup struct {
	store.Lookup
	Unknown Reason
	// Why words Unknown for an operator. It is nil if that is Known.
	Why error
	// Bad is why the server's latest version of the object is set aside, or nil.
	Bad error
}

var (
	errNeverRead = errors.New("its namespace is not read")
	errLeftOut   = errors.New("a reload, a filter or a shard has left it out, if it exists")
	errNotListed = errors.New("its namespace has not been listed")
	errNoKind    = errors.New("its kind is not installed")
	errUnwatched = errors.New("its kind is read on demand, and it has not been read")
)

// Lookup says whether a key is stored and, if the store cannot answer for it, why. For a
// namespace as a whole, pass its name and a slash.
func (i *Informer) Lookup(key string) Lookup { return i.explainLookup(key, i.store.Lookup(key)) }

// explainLookup adds what the key's stream knows to what the store has found.
func (i *Informer) explainLookup(key string, found store.Lookup) Lookup {
	l := Lookup{Lookup: found}
	namespace, _, namespaced := strings.Cut(key, "/")
	if !namespaced {
		namespace = metav1.NamespaceAll
	}
	s := i.driver.snapshot().desired.streamFor(namespace)
	if s == nil {
		if l.Unknown, l.Why = NamespaceNeverRead, errNeverRead; i.driver.hasLeftOut(namespace) {
			l.Unknown, l.Why = NamespaceLeftOut, errLeftOut
		}
		return l
	}
	status, covered := s.statusOfKey(key, &l.Lookup)
	if bad := status.SetAside[key]; bad != nil {
		l.Bad = fmt.Errorf("it has been set aside: %w", bad)
	}
	switch condition := status.Condition; {
	case !covered:
		l.Unknown, l.Why = NotWatched, errUnwatched
	case condition.Excused && condition.State == retry.Forbidden:
		l.Unknown, l.Why = NamespaceRefused, s.explain(status.Err)
	case condition.Excused && condition.State == retry.NotInstalled:
		l.Unknown, l.Why = NotInstalled, errNoKind
	case !l.Stored && l.Bad != nil:
		l.Unknown, l.Why = SetAside, l.Bad
	case !l.Listed:
		l.Unknown, l.Why = NotListed, errNotListed
	case !l.Stored && !l.Absent:
		l.Unknown, l.Why = KeyLeftOut, errLeftOut
	}
	return l
}

// InScope reports whether the store has key, or would have it if the server did.
func (i *Informer) InScope(key string) bool { return i.Lookup(key).Unknown == Known }

// hasLeftOut reports whether a namespace that no stream reads is one that a reload or a shard has taken out.
func (d *driver) hasLeftOut(namespace string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.former.has(namespace) || slices.Contains(d.spec.otherShards, namespace)
}

// streamFor returns the stream that reads a namespace, or nil.
func (g *generation) streamFor(namespace string) *stream {
	at, found := slices.BinarySearchFunc(g.streams, namespace, func(s *stream, name string) int { return strings.Compare(s.key.Namespace, name) })
	switch {
	case found:
		return g.streams[at]
	case len(g.streams) > 0 && g.streams[0].key.Namespace == metav1.NamespaceAll:
		return g.streams[0]
	default:
		return nil
	}
}
