package leader

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Config names a Lease and sets its timings. Zero timings mean the defaults of the
// Kubernetes components.
type Config struct {
	// Namespace and Name are the Lease's. Name is required. In a pod, an empty
	// Namespace means the pod's own.
	Namespace, Name string
	// Identity must differ between replicas. The default is the host's name and a
	// random suffix.
	Identity string

	// LeaseDuration is how long after the last renewal another replica may take the
	// lease. It is longer than RenewDeadline. As in client-go, a fraction of a second
	// is dropped. Less than two seconds counts as two. The default is 15 seconds.
	//
	// What is left of it after RenewDeadline and RetryPeriod is the time that work has
	// to stop. If nothing is left, the elector changes RenewDeadline, and RetryPeriod
	// if need be, to leave a fifth of the lease or 3 seconds, whichever is less.
	LeaseDuration time.Duration
	// RenewDeadline is how long a renewal may be overdue before the term is
	// cancelled. One request may take half of it, or a second if that is more. The
	// default is 10 seconds.
	RenewDeadline time.Duration
	// RetryPeriod is the pause between renewals, and the least between attempts to
	// take the lease. The default is 2 seconds.
	RetryPeriod time.Duration

	// KeepOnReturn leaves the lease to expire when Run returns, as client-go does without
	// ReleaseOnCancel. That suits a program that goes on acting as the leader until it exits.
	KeepOnReturn bool

	// WaitForStuckWork makes Run wait for work that outlasts a lost term, in the state
	// [Stuck], where it would return [ErrWorkStuck]. That work may then run beside another
	// replica's. Use [Elector.Check] as a liveness probe, in case it never returns.
	WaitForStuckWork bool

	// OnNewLeader, if set, is called with the first holder of the lease that a Run sees,
	// and then with each different one, this replica included. A lease with no holder is
	// not reported. The calls come in order, one at a time, on a goroutine that neither a
	// renewal nor Run waits for.
	OnNewLeader func(identity string)

	// Disabled runs work as one term, with no request. Only Identity is then read.
	Disabled bool
}

func (c *Config) defaultTimings() {
	c.LeaseDuration = cmp.Or(c.LeaseDuration, 15*time.Second)
	c.RenewDeadline = cmp.Or(c.RenewDeadline, 10*time.Second)
	c.RetryPeriod = cmp.Or(c.RetryPeriod, 2*time.Second)
}

func newIdentity() string {
	host, _ := os.Hostname() // The suffix alone is unique.
	return cmp.Or(host, "unknown") + "_" + strings.ToLower(rand.Text())
}

// completeNames fills in an empty namespace, and checks both names of a Lease.
func completeNames(namespace *string, name string) (err error) {
	*namespace, err = namespaceOrOwn(*namespace)
	if err == nil {
		err = checkName("Namespace", *namespace, validation.IsDNS1123Label)
	}
	return errors.Join(err, checkName("Name", name, validation.IsDNS1123Subdomain))
}

func checkName(field, value string, check func(string) []string) error {
	if value == "" {
		return fmt.Errorf("the lease's %s is empty", field)
	}
	if problems := check(value); len(problems) > 0 {
		return fmt.Errorf("the lease's %s %q is not valid: %s", field, value, strings.Join(problems, "; "))
	}
	return nil
}
