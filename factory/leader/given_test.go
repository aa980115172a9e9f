package leader_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/safeinformer/safeinformer/factory/leader"
)

func (l *link) lock(namespace, name, identity string) *resourcelock.LeaseLock {
	config := l.config()
	config.ContentType = "application/json"
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     coordinationv1.NewForConfigOrDie(config),
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
}

// otherLock is of a type that the elector does not know.
type otherLock struct {
	resourcelock.Interface
	description string
}

func (l otherLock) Describe() string { return l.description }

func TestAGivenLockLeadsLosesAndReleases(t *testing.T) {
	for name, wrap := range map[string]func(resourcelock.Interface) resourcelock.Interface{
		"LeaseLock": func(lock resourcelock.Interface) resourcelock.Interface { return lock },
		"other":     func(lock resourcelock.Interface) resourcelock.Interface { return otherLock{lock, "other"} },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a := &replica{link: &link{world: w}}
				lock := a.lock("default", "lock", "a")
				lock.Labels = map[string]string{"app": "gardener"}
				var err error
				if a.Elector, err = leader.NewWithLock(wrap(lock), leader.Config{}); err != nil {
					w.Fatal(err)
				}

				// The lock's client has no timeout.
				a.set(silent)
				a.start(obedient)
				w.at(5 * s)
				a.is(leader.Unreachable, 0)
				a.set(nil)
				w.at(10 * s)
				a.is(leader.Leading, 1)
				expect(w, "the identity", a.Status().Identity, "a")
				expect(w, "the labels", w.lease.Labels, lock.Labels)

				w.setHolder("b")
				w.at(15 * s)
				a.is(leader.Standby, 1)
				w.at(60 * s)
				a.is(leader.Leading, 2)
				a.cancel()
				expectError(w, "Run", a.result(), nil)
				expect(w, "the holder", w.holder(), "")
			})
		})
	}
}

func TestALockAndItsConfigMustAgree(t *testing.T) {
	l := &link{}
	good, clientless := l.lock("default", "lock", "a"), l.lock("default", "lock", "a")
	clientless.Client = nil
	for _, tc := range []struct {
		lock   resourcelock.Interface
		config leader.Config
		want   string
	}{
		{good, leader.Config{Namespace: "default", Name: "lock", Identity: "a"}, ""},
		{otherLock{good, "default/lock"}, leader.Config{Namespace: "default", Name: "lock"}, ""},
		{otherLock{good, "a row in a table"}, leader.Config{}, ""},
		{nil, leader.Config{Disabled: true}, ""},

		{good, leader.Config{Namespace: "garden"}, `the Config's Namespace is "garden", but the lock's is "default"`},
		{good, leader.Config{Name: "gardener"}, `the Config's Name is "gardener", but the lock's is "lock"`},
		{good, leader.Config{Identity: "b"}, `the Config's Identity is "b", but the lock's is "a"`},
		{good, leader.Config{Identity: "b", Disabled: true}, "Config's Identity"},
		{otherLock{good, "a row in a table"}, leader.Config{Namespace: "default"}, "Config's Namespace"},
		{good, leader.Config{LeaseDuration: 10 * s}, "LeaseDuration (10s) must be longer"},
		{nil, leader.Config{}, "the lock is nil"},
		{(*resourcelock.LeaseLock)(nil), leader.Config{}, "the lock is nil"},
		{clientless, leader.Config{}, "Client is nil"},
		{l.lock("default", "lock", ""), leader.Config{}, "Identity is empty"},
		{l.lock("default", "", "a"), leader.Config{}, "Name is empty"},
		{l.lock("", "lock", "a"), leader.Config{}, "Namespace is empty"},
	} {
		_, err := leader.NewWithLock(tc.lock, tc.config)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%+v: got %v, want %q", tc.config, err, tc.want)
		}
	}
}
