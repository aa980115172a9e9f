package ondemand

import (
	"errors"
	"iter"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// MaxNames is how many names of one kind can be watched at once.
const MaxNames = 5000

// ErrTooMany refuses a name past [MaxNames].
var ErrTooMany = errors.New("too many names are watched")

// Names has the names of one kind that are in use.
type Names struct {
	origin time.Time

	// mu also guards which watches each loop has.
	mu          sync.RWMutex
	byNamespace map[string]map[string]*demand
	count       int
	// running has the loops that are running, by the namespaces of their streams.
	running map[string]sets.Set[*Loop]
}

// NewNames returns an empty set of names.
func NewNames() *Names {
	return &Names{origin: time.Now(), byNamespace: map[string]map[string]*demand{}, running: map[string]sets.Set[*Loop]{}}
}

// demand is what the watches of one name have in common.
type demand struct {
	// lastRead is a time.Duration since the origin.
	lastRead atomic.Int64
	// expired says that some loop has ended its watch since the last read.
	expired atomic.Bool
	// version is that of the latest change that any of them has had. It is nil if none has found an object.
	version atomic.Pointer[string]
}

func (d *demand) noteChange(version string) {
	for {
		last := d.version.Load()
		if (last != nil && listwatch.Reached(*last, version)) || d.version.CompareAndSwap(last, &version) {
			return
		}
	}
}

func (d *demand) everFound() bool { return d.version.Load() != nil }

func (n *Names) noteRead(d *demand) { d.lastRead.Store(int64(time.Since(n.origin))) }

func (n *Names) unreadFor(d *demand) time.Duration {
	return time.Since(n.origin) - time.Duration(d.lastRead.Load())
}

// inUse counts the names that some loop watches, but for those whose watches have begun to expire.
func (n *Names) inUse() (count int) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for namespace, demands := range n.byNamespace {
		for name, d := range demands {
			if !d.expired.Load() && n.isWatchedLocked(cache.NewObjectName(namespace, name)) {
				count++
			}
		}
	}
	return count
}

// open returns l's watch of a name, and sees to it that every running loop for that namespace has one too.
func (n *Names) open(l *Loop, name cache.ObjectName) (*watch, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	d := n.byNamespace[name.Namespace][name.Name]
	if d == nil {
		if n.count >= MaxNames {
			n.forgetUnwatchedLocked()
		}
		if n.count >= MaxNames {
			return nil, ErrTooMany
		}
		d = &demand{}
		if paused := l.watches[name]; paused != nil {
			d = paused.demand
		}
		n.addLocked(name, d)
	}
	n.noteRead(d)
	d.expired.Store(false)
	for other := range n.runningForLocked(name.Namespace) {
		other.openLocked(name, d)
	}
	return l.openLocked(name, d), nil
}

func (n *Names) addLocked(name cache.ObjectName, d *demand) {
	if n.byNamespace[name.Namespace] == nil {
		n.byNamespace[name.Namespace] = map[string]*demand{}
	}
	if n.byNamespace[name.Namespace][name.Name] == nil {
		n.byNamespace[name.Namespace][name.Name] = d
		n.count++
	}
}

// close takes a watch from its loop, and forgets its name if no other loop watches that.
func (n *Names) close(w *watch) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(w.loop.watches, w.name)
	n.forgetIfUnwatchedLocked(w.name)
}

// forgetUnwatchedLocked forgets the names in namespaces that a reload has dropped.
func (n *Names) forgetUnwatchedLocked() {
	for namespace, demands := range n.byNamespace {
		for name := range demands {
			n.forgetIfUnwatchedLocked(cache.NewObjectName(namespace, name))
		}
	}
}

func (n *Names) isWatchedLocked(name cache.ObjectName) bool {
	for l := range n.runningForLocked(name.Namespace) {
		if l.watches[name] != nil {
			return true
		}
	}
	return false
}

func (n *Names) forgetIfUnwatchedLocked(name cache.ObjectName) {
	if demands := n.byNamespace[name.Namespace]; demands[name.Name] != nil && !n.isWatchedLocked(name) {
		n.count--
		if delete(demands, name.Name); len(demands) == 0 {
			delete(n.byNamespace, name.Namespace)
		}
	}
}

// runningForLocked yields the running loops that read a namespace.
func (n *Names) runningForLocked(namespace string) iter.Seq[*Loop] {
	return func(yield func(*Loop) bool) {
		for l := range n.running[namespace] {
			if !yield(l) {
				return
			}
		}
		for l := range n.running[metav1.NamespaceAll] {
			if namespace != metav1.NamespaceAll && !l.except.Has(namespace) && !yield(l) {
				return
			}
		}
	}
}

// join starts the watches of a loop that has begun a run: those that it had, and those of the names that it lacks.
func (n *Names) join(l *Loop, r *loopRun) {
	n.mu.Lock()
	defer n.mu.Unlock()
	own := l.options.Key.Namespace
	if n.running[own] == nil {
		n.running[own] = sets.Set[*Loop]{}
	}
	n.running[own].Insert(l)
	l.run = r
	for name, w := range l.watches {
		n.addLocked(name, w.demand)
		w.start(r)
	}
	inScope := map[string]map[string]*demand{own: n.byNamespace[own]}
	if own == metav1.NamespaceAll {
		inScope = maps.Clone(n.byNamespace)
		maps.DeleteFunc(inScope, func(namespace string, _ map[string]*demand) bool { return l.except.Has(namespace) })
	}
	for namespace, demands := range inScope {
		for name, d := range demands {
			l.openLocked(cache.NewObjectName(namespace, name), d)
		}
	}
}

// leave follows join. The loop's names stay, since a reload may be about to open another for them.
func (n *Names) leave(l *Loop) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l.run = nil
	if own := l.options.Key.Namespace; n.running[own].Delete(l).Len() == 0 {
		delete(n.running, own)
	}
}
