package informerset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/sharedinformer"
)

// logEvery is how often a wait that drags on says why.
const logEvery = 5 * time.Second

// target is an informer, or a view of one, that a wait or a status covers.
type target struct {
	key config.Key
	waitable
}

type waitable interface {
	Name() string
	HasStarted() bool
	IsStopped() bool
	Status(grace time.Duration) factory.InformerStatus
	Progress() error
	WaitForSync(context.Context) error
	WaitForFresh(context.Context) error
}

func (t target) isRunning() bool { return t.HasStarted() && !t.IsStopped() }

func targetsOf(members []*member) []target {
	targets := make([]target, len(members))
	for n, m := range members {
		targets[n] = target{m.Key, m.informer}
	}
	return targets
}

// WaitForSync waits for the informers that a Start has covered, and says which of
// them have synced.
func (s *Set) WaitForSync(ctx context.Context) (map[config.Key]bool, error) {
	return s.WaitForSyncOf(ctx, func(config.Key) bool { return true })
}

// WaitForSyncOf is WaitForSync for some of the informers.
func (s *Set) WaitForSyncOf(ctx context.Context, want func(config.Key) bool) (map[config.Key]bool, error) {
	return waitForSync(ctx, s.refusal, targetsOf(s.selectMembers(func(m *member) bool { return (m.covered || s.refusal != nil) && want(m.Key) })))
}

func waitForSync(ctx context.Context, refusal error, targets []target) (map[config.Key]bool, error) {
	synced := map[config.Key]bool{}
	for _, t := range targets {
		synced[t.key] = false
	}
	if refusal != nil {
		return synced, refusal
	}
	errs := waitForInformers(ctx, targets, target.WaitForSync)
	for n, t := range targets {
		synced[t.key] = errs[n] == nil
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
	members := s.selectMembers((*member).isInUse)
	targets := targetsOf(members)
	for n, m := range members {
		targets[n].waitable = whileInUse{m.informer, m}
	}
	return waitForFresh(ctx, s.refusal, targets)
}

// whileInUse forgives an informer that stops during a wait because its last view has ended.
type whileInUse struct {
	*sharedinformer.Informer
	member *member
}

func (w whileInUse) WaitForFresh(ctx context.Context) error {
	if err := w.Informer.WaitForFresh(ctx); w.member.isInUse() || ctx.Err() != nil {
		return err
	}
	return nil
}

func waitForFresh(ctx context.Context, refusal error, targets []target) error {
	err := refusal
	if err == nil {
		err = errors.Join(waitForInformers(ctx, targets, target.WaitForFresh)...)
	}
	if err != nil {
		return fmt.Errorf("wait for fresh caches: %w", err)
	}
	return nil
}

func waitForInformers(ctx context.Context, targets []target, wait func(target, context.Context) error) []error {
	defer run.Enter().Leave()
	return waitForAll(ctx, targets, "Waiting for an informer's cache",
		func(n int) error { return targets[n].Progress() },
		func(n int) error {
			err := wait(targets[n], ctx)
			if errors.Is(err, errRemoved) {
				return nil // It is no longer one of the factory's.
			}
			return err
		})
}

// waitForAll calls wait for all the targets at once, by their indexes, and returns each one's error.
// Meanwhile it logs the progress of those that are left.
func waitForAll(ctx context.Context, targets []target, message string, progress, wait func(index int) error) []error {
	began := time.Now()
	waited := func() time.Duration { return time.Since(began).Round(time.Millisecond) }

	errs, finished := make([]error, len(targets)), make(chan int)
	left := make(map[int]bool, len(targets))
	for n, t := range targets {
		left[n] = true
		go func() {
			defer func() { finished <- n }()
			if err := wait(n); err != nil {
				errs[n] = fmt.Errorf("%v, after %v: %w", t.key, waited(), err)
			}
		}()
	}
	for due := time.After(logEvery); len(left) > 0; {
		select {
		case n := <-finished:
			delete(left, n)
		case <-due:
			due = time.After(logEvery)
			for n := range left {
				reason := "it has not been shown to be up to date"
				if problem := progress(n); problem != nil {
					reason = problem.Error()
				}
				klog.FromContext(ctx).Info(message, "resource", targets[n].Name(), "waited", waited(), "reason", reason)
			}
		}
	}
	return errs
}
