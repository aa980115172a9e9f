package listwatch

import (
	"sync"
	"time"
)

// recentFor is how long a list's version will do in place of the server's latest.
const recentFor = time.Second

// RecentList is shared by loops that read one resource, and that start one after another. kube-apiserver streams a
// list of its latest state only once etcd has told it of its progress, which it asks ten times a second. A list that
// need only be as new as the last such one is sent at once. The zero value is ready for use, and nil does nothing.
type RecentList struct {
	mu      sync.Mutex
	version string
	began   time.Time
	// forgotten is the moment of the last Forget.
	forgotten Moment
}

// Forget makes the next list one of the server's latest state.
func (r *RecentList) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version, r.forgotten = "", Now()
}

// begin returns the version that a streamed list may ask for in place of "", and what to call with the list's own.
func (r *RecentList) begin() (notOlderThan string, listed func(version string)) {
	if r == nil {
		return "", func(string) {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.version != "" && time.Since(r.began) < recentFor {
		return r.version, func(string) {}
	}
	moment, began := Now(), time.Now()
	return "", func(version string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if moment > r.forgotten && Orderable(version) && !began.Before(r.began) {
			r.version, r.began = version, began
		}
	}
}
