package informerset

import (
	"slices"
	"time"

	"github.com/safeinformer/safeinformer/factory"
)

const defaultReadinessGrace = 30 * time.Second

// InformerStatus implements factory.Lifecycle.
func (s *Set) InformerStatus() factory.Status {
	members, state := s.snapshot()
	// An informer that only views have asked for is not missed once they have ended.
	return s.statusOf(state, targetsOf(members), func(n int) bool { return !members[n].isInUse() })
}

// statusOf takes unneeded, which may be nil, for the targets that do not count towards readiness.
func (s *Set) statusOf(state factory.State, targets []target, unneeded func(index int) bool) factory.Status {
	status := factory.Status{State: state, Ready: state == factory.Running, Informers: make([]factory.InformerStatus, len(targets))}
	if s.refusal != nil {
		status.Error = s.refusal.Error()
	}
	grace := s.ReadinessGrace()
	for n, t := range targets {
		status.Informers[n] = t.Status(grace)
		status.Ready = status.Ready && (status.Informers[n].Ready || (unneeded != nil && unneeded(n)))
	}
	return status
}

// isInUse is false for an informer that only views have asked for, while none of them runs it.
func (m *member) isInUse() bool { return m.requested.Load() || m.isRunning() }

func (m *member) isRunning() bool { return target{m.Key, m.informer}.isRunning() }

// ReadinessGrace returns how long a watch may be down in a ready informer.
func (s *Set) ReadinessGrace() time.Duration {
	if grace := s.Config().ReadinessGrace; grace != nil {
		return *grace
	}
	return defaultReadinessGrace
}

func (s *Set) snapshot() ([]*member, factory.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := factory.Stopped
	switch {
	case s.refusal != nil:
		state = factory.Failed
	case s.state == shutDown:
		state = factory.ShutDown
	case slices.ContainsFunc(s.members, (*member).isRunning), !slices.ContainsFunc(s.members, (*member).isInUse) && s.state == started && s.startContext.Err() == nil:
		state = factory.Running
	case s.state == notStarted:
		state = factory.NotStarted
	}
	return slices.Clone(s.members), state
}
