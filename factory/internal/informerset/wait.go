package informerset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// logEvery is how often a wait that drags on says why.
const logEvery = 5 * time.Second

// WaitForSync waits for the informers that a Start has covered, and says which of
// them have synced.
func (s *Set) WaitForSync(ctx context.Context) (map[config.Key]bool, error) {
	synced := map[config.Key]bool{}
	if s.refusal != nil {
		for _, m := range s.allMembers() {
			synced[m.Key] = false
		}
		return synced, s.refusal
	}
	members := s.selectMembers(func(m *member) bool { return m.covered })
	errs := waitForInformers(ctx, members, (*sharedinformer.Informer).WaitForSync)
	for n, m := range members {
		synced[m.Key] = errs[n] == nil
	}
	return synced, errors.Join(errs...)
}

// LogUnsynced gives the cause of a failed sync wait whose caller gets only booleans.
func LogUnsynced(ctx context.Context, err error) {
	if err != nil {
		klog.FromContext(ctx).Error(err, "Informer caches did not sync")
	}
}

// WaitForFresh implements factory.Lifecycle.
func (s *Set) WaitForFresh(ctx context.Context) error {
	err := s.refusal
	if err == nil {
		err = errors.Join(waitForInformers(ctx, s.allMembers(), (*sharedinformer.Informer).WaitForFresh)...)
	}
	if err != nil {
		return fmt.Errorf("wait for fresh caches: %w", err)
	}
	return nil
}

func waitForInformers(ctx context.Context, members []*member, wait func(*sharedinformer.Informer, context.Context) error) []error {
	defer run.Enter().Leave()
	return waitForAll(ctx, members, "Waiting for an informer's cache",
		func(m *member) error { return m.informer.Progress() },
		func(m *member) error {
			err := wait(m.informer, ctx)
			if errors.Is(err, errRemoved) {
				return nil // It is no longer one of the factory's.
			}
			return err
		})
}

// waitForAll calls wait for all the members at once, and returns each one's error.
// Meanwhile it logs the progress of those that are left.
func waitForAll(ctx context.Context, members []*member, message string, progress, wait func(*member) error) []error {
	began := time.Now()
	waited := func() time.Duration { return time.Since(began).Round(time.Millisecond) }

	errs, finished := make([]error, len(members)), make(chan *member)
	left := make(map[*member]bool, len(members))
	for n, m := range members {
		left[m] = true
		go func() {
			defer func() { finished <- m }()
			if err := wait(m); err != nil {
				errs[n] = fmt.Errorf("%v, after %v: %w", m.Key, waited(), err)
			}
		}()
	}
	for due := time.After(logEvery); len(left) > 0; {
		select {
		case m := <-finished:
			delete(left, m)
		case <-due:
			due = time.After(logEvery)
			for m := range left {
				reason := "it has not been shown to be up to date"
				if problem := progress(m); problem != nil {
					reason = problem.Error()
				}
				klog.FromContext(ctx).Info(message, "resource", m.informer.Name(), "waited", waited(), "reason", reason)
			}
		}
	}
	return errs
}
