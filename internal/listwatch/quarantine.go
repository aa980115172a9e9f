package listwatch

import (
	"fmt"
	"maps"
	"sync"

	"github.com/safeinformer/safeinformer/internal/object"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// badObjectError is about an object that cannot be decoded or transformed.
type badObjectError struct {
	// key is empty if the object's name is unreadable too.
	key   string
	stamp object.Stamp
	err   error // names the object
}

func (e *badObjectError) Error() string   { return fmt.Sprintf("%v: %v", retry.ErrBadObject, e.err) }
func (e *badObjectError) Unwrap() []error { return []error{retry.ErrBadObject, e.err} }

// quarantine has the bad objects that are set aside and still exist on the server.
type quarantine struct {
	mu    sync.Mutex
	byKey map[string]*badObjectError
}

func (q *quarantine) replace(byKey map[string]*badObjectError) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byKey = byKey
}

// put is called only after replace, since events come only after a list.
func (q *quarantine) put(bad *badObjectError) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byKey[bad.key] = bad
}

func (q *quarantine) remove(key string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.byKey, key)
}

func (q *quarantine) get(key string) *badObjectError {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byKey[key]
}

func (q *quarantine) all() map[string]*badObjectError {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.byKey)
}

// errors returns what is wrong with each object, or nil if there is none.
func (q *quarantine) errors() (errs map[string]error) {
	for key, bad := range q.all() {
		if errs == nil {
			errs = map[string]error{}
		}
		errs[key] = bad.err
	}
	return errs
}
