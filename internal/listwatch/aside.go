package listwatch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// flaw is an object that cannot be decoded or transformed.
type flaw struct {
	key   string
	stamp Stamp
	err   error // names the object
}

func (f *flaw) Error() string   { return fmt.Sprintf("%v: %v", errBadObject, f.err) }
func (f *flaw) Unwrap() []error { return []error{errBadObject, f.err} }

// tolerated returns the flaw in err, if it is to be set aside.
func (r *Loop) tolerated(err error) *flaw {
	if f, ok := errors.AsType[*flaw](err); ok && f.key != "" && r.tuning().SetAside {
		return f
	}
	return nil
}

// aside holds the flawed objects that exist on the server.
type aside struct {
	mu    sync.Mutex
	flaws map[string]*flaw
}

func (a *aside) replace(flaws map[string]*flaw) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.flaws = flaws
}

func (a *aside) put(f *flaw) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.flaws == nil {
		a.flaws = map[string]*flaw{}
	}
	a.flaws[f.key] = f
}

func (a *aside) remove(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.flaws, key)
}

func (a *aside) get(key string) *flaw {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.flaws[key]
}

func (a *aside) keys() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.flaws))
}

func (a *aside) errors() map[string]error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.flaws) == 0 {
		return nil
	}
	errs := make(map[string]error, len(a.flaws))
	for key, f := range a.flaws {
		errs[key] = f.err
	}
	return errs
}
