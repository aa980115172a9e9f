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
	status := factory.Status{State: state, Ready: state == factory.Running, Informers: make([]factory.InformerStatus, len(members))}
	if s.refusal != nil {
		status.Error = s.refusal.Error()
	}
	grace := s.ReadinessGrace()
	for n, m := range members {
		status.Informers[n] = m.informer.Status(grace)
		status.Ready = status.Ready && status.Informers[n].Ready
	}
	return status
}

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
	running := func(m *member) bool { return m.informer.HasStarted() && !m.informer.IsStopped() }
	state := factory.Stopped
	switch {
	case s.refusal != nil:
		state = factory.Failed
	case s.state == shutDown:
		state = factory.ShutDown
	case slices.ContainsFunc(s.members, running), len(s.members) == 0 && s.state == started && s.startContext.Err() == nil:
		state = factory.Running
	case s.state == notStarted:
		state = factory.NotStarted
	}
	return slices.Clone(s.members), state
}
