package leader

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"
	"time"
)

// State is what an elector is doing. Later releases may add states.
type State string

const (
	// Idle means that Run is not in progress.
	Idle State = "Idle"
	// Campaigning means that nothing has failed, and no other holder is known.
	Campaigning State = "Campaigning"
	// Standby means that another replica holds the lease.
	Standby State = "Standby"
	// Unreachable means that the lease cannot be read or cannot be written.
	Unreachable State = "Unreachable"
	// Leading means that work is running, and that the lease has not been lost.
	Leading State = "Leading"
	// Stopping means that the lease was lost, and work has yet to return.
	Stopping State = "Stopping"
	// Stuck means that work has outlasted its time to stop, and that Run is waiting for it
	// because of [Config.WaitForStuckWork]. Another replica may be leading.
	Stuck State = "Stuck"
)

// Status is an elector at one moment. It prints as a line, and marshals to JSON.
type Status struct {
	State    State  `json:"state"`
	Identity string `json:"identity"`
	// Lease is the lock's namespace and name, as in "garden/gardener", and LeaseDuration the one in
	// use. Both are zero if election is disabled.
	Lease         string        `json:"lease,omitempty"`
	LeaseDuration time.Duration `json:"leaseDuration,omitempty"`
	// LastRenewal is when this replica last renewed the lease, or saw that another had.
	LastRenewal time.Time `json:"lastRenewal,omitzero"`
	// Holder is who held the lease at LastContact.
	Holder      string    `json:"holder,omitempty"`
	LastContact time.Time `json:"lastContact,omitzero"`
	// LastError is why the lease cannot be read or written now. A leader has one
	// while its renewals are failing.
	LastError string `json:"lastError,omitempty"`
	// Terms counts the calls of work.
	Terms int `json:"terms"`
	// WaitUntil is set while the lease has no holder and still may not be taken, as
	// after it was deleted. WaitReason says why.
	WaitUntil  time.Time `json:"waitUntil,omitzero"`
	WaitReason string    `json:"waitReason,omitempty"`
}

// String returns the state, with the holder, the wait or the error that explains it.
func (s Status) String() string {
	switch {
	case s.LastError != "":
		return fmt.Sprintf("%s: %s", s.State, s.LastError)
	case s.WaitReason != "":
		return fmt.Sprintf("%s: waiting until %s: %s", s.State, s.WaitUntil.Format(time.RFC3339), s.WaitReason)
	case s.State == Standby:
		return fmt.Sprintf("%s: %s holds the lease", s.State, s.Holder)
	}
	return string(s.State)
}

// tracker keeps the status.
type tracker struct {
	mu sync.Mutex
	// status.State is never Standby or Unreachable: get derives those.
	status Status
	record []byte
	// A role that allows reads and not writes must not look well after each read.
	readErr, writeErr error
}

func (t *tracker) get() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	if err := cmp.Or(t.readErr, t.writeErr); err != nil {
		status.LastError = err.Error()
	}
	if status.State != Campaigning || !time.Now().Before(status.WaitUntil) {
		status.WaitUntil, status.WaitReason = time.Time{}, ""
	}
	if status.State == Campaigning {
		if status.LastError != "" {
			status.State = Unreachable
		} else if status.Holder != "" && status.Holder != status.Identity {
			status.State = Standby
		}
	}
	return status
}

// begin leaves Idle, and reports whether that was the state.
func (t *tracker) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status.State != Idle {
		return false
	}
	t.status.State, t.status.Holder, t.readErr, t.writeErr = Campaigning, "", nil, nil
	t.status.WaitUntil = time.Time{}
	return true
}

func (t *tracker) enter(state State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.State = state
	if state == Leading {
		t.status.Terms++
	}
}

func (t *tracker) read(holder string, record []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if holder != "" && holder != t.status.Identity && !bytes.Equal(record, t.record) {
		t.writeErr = nil // A rival is renewing, so no write of ours is due.
		t.status.LastRenewal = time.Now()
	}
	t.status.Holder, t.status.LastContact, t.record, t.readErr = holder, time.Now(), record, nil
	t.status.WaitUntil = time.Time{}
}

// readMissing is read for a Lease that does not exist. If rival held it, it may not
// be made again before until.
func (t *tracker) readMissing(rival string, until time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.Holder, t.status.LastContact, t.record, t.readErr = "", time.Now(), nil, nil
	t.status.WaitUntil = until
	t.status.WaitReason = fmt.Sprintf("the Lease was deleted while %s held it, and that replica may still be working", rival)
}

// renewed notes a write of the lease. Its age counts from when it was sent, as the term's deadlines do.
func (t *tracker) renewed(sent time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.LastRenewal = sent
}

func (t *tracker) wrote(holder string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.Holder, t.status.LastContact, t.readErr, t.writeErr = holder, time.Now(), nil, nil
}

func (t *tracker) readFailed(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readErr = err
}

func (t *tracker) writeFailed(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writeErr = err
}
