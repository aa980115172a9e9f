package sharedinformer

import (
	"cmp"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/factory/internal/delivery"
	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// worstLast orders the states of a running stream.
var worstLast = []factory.State{factory.Watching, factory.Syncing, factory.Polling, factory.NotInstalled, factory.Retrying}

// Status waits for no callback. grace is how long a watch may be down in a ready informer.
func (i *Informer) Status(grace time.Duration) factory.InformerStatus {
	now := i.driver.snapshot()
	status := factory.InformerStatus{
		Resource: i.Name(), State: factory.Syncing, Version: now.desired.version(),
		Objects: i.store.Len(), Relists: int(i.relists.Load()), Handlers: statusOfHandlers(i.publisher.All()),
		Failures: i.failures.ByReason(),
	}
	status.EncodedObjects, status.EncodedBytes, status.HeldDecoded = i.store.Encoded()
	var idle factory.State // of every stream, unless the informer runs
	switch {
	case now.session == nil:
		idle = factory.NotStarted
	case errors.Is(now.session.Err(), ErrCannotRun):
		idle, status.LastError = factory.Failed, now.session.Err().Error()
	case now.session.Err() != nil:
		idle = factory.Stopped
	case run.IsClosed(now.desired.served), now.desired.takesOver:
		status.State, status.Ready = factory.Watching, true
	}

	for n, s := range now.desired.streams {
		if s.key.Namespace == config.NoNamespace {
			if problem := s.problem(); problem != nil {
				status.State, status.LastError = factory.Retrying, cmp.Or(status.LastError, problem.Error())
			}
			continue
		}
		loop := s.loop.Status()
		stream := s.status(loop)
		if slices.Index(worstLast, stream.State) > slices.Index(worstLast, status.State) {
			status.State = stream.State
		}
		if n == 0 || stream.LastContact.Before(status.LastContact) {
			status.LastContact = stream.LastContact
		}
		for key, err := range loop.SetAside {
			if status.SetAside == nil {
				status.SetAside = map[string]string{}
			}
			status.SetAside[key] = err.Error()
		}
		status.LastError = cmp.Or(status.LastError, stream.LastError)
		status.GlobalScheme = cmp.Or(status.GlobalScheme, loop.GlobalScheme)
		status.Ready = status.Ready && isReady(loop, grace)
		stream.State = cmp.Or(idle, stream.State)
		status.Streams = append(status.Streams, stream)
	}
	status.State = cmp.Or(idle, status.State)
	i.config.Foreign.correct(&status)
	return status
}

func statusOfHandlers(registrations []*delivery.Registration) (statuses []factory.HandlerStatus) {
	for _, r := range registrations {
		statuses = append(statuses, factory.HandlerStatus{AddedAt: r.Site(), Backlog: r.Waiting()})
	}
	return statuses
}

func isReady(loop listwatch.Status, grace time.Duration) bool {
	if loop.ProofErr != nil && loop.ProofFailedFor >= grace {
		return false
	}
	return loop.Condition.State == retry.Watching || loop.Condition.Excused || loop.HasNoWatch() || time.Since(loop.Down) < grace
}

func (s *stream) status(loop listwatch.Status) factory.StreamStatus {
	status := factory.StreamStatus{Namespace: s.key.Namespace, Version: s.loop.Version(), LastContact: loop.LastContact, DownSince: loop.Down}
	var selectors metav1.ListOptions
	s.key.Selection.Impose(&selectors)
	status.LabelSelector, status.FieldSelector, status.ShardSelector = selectors.LabelSelector, selectors.FieldSelector, selectors.ShardSelector
	if loop.Err != nil {
		status.LastError = s.explain(loop.Err).Error()
	} else if loop.ProofErr != nil {
		status.LastError = "cannot tell whether the cache is fresh: " + s.explain(loop.ProofErr).Error()
	}
	switch state := loop.Condition.State; {
	case state == retry.Watching && loop.ProofErr != nil:
		status.State = factory.Retrying
	case state == retry.Watching:
		status.State = factory.Watching
	case state == retry.NotInstalled:
		status.State = factory.NotInstalled
	case state.Polls():
		status.State = factory.Polling
	case loop.Err != nil:
		status.State = factory.Retrying
	default:
		status.State = factory.Syncing
	}
	return status
}

// version returns the earliest of the streams' versions.
func (g *generation) version() (earliest string) {
	first := true
	for _, s := range g.streams {
		if c := s.loop.Status().Condition; c.Excused && c.State != retry.NotInstalled {
			continue // It holds up nothing.
		}
		if version := s.loop.Version(); first || version == "" || listwatch.Reached(earliest, version) {
			earliest, first = version, false
		}
	}
	return earliest
}
