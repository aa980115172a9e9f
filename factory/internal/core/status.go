package core

import (
	"errors"
	"slices"
	"time"

	"github.com/safeinformer/safeinformer/factory"
	"github.com/safeinformer/safeinformer/factory/internal/shared"
)

const defaultReadinessGrace = 30 * time.Second

// InformerStatus implements factory.Lifecycle.
func (f *Factory) InformerStatus() factory.Status {
	f.mu.Lock()
	members, state := slices.Clone(f.members), f.stateLocked()
	f.mu.Unlock()

	status := factory.Status{State: state, Ready: state == factory.Running, Informers: make([]factory.InformerStatus, len(members))}
	if f.refusal != nil {
		status.Error = f.refusal.Error()
	}
	grace := defaultReadinessGrace
	if set := f.Config().ReadinessGrace; set != nil {
		grace = *set
	}
	for n, e := range members {
		status.Informers[n] = informerStatus(e.informer.Name(), e.informer.Report(), grace)
		status.Ready = status.Ready && status.Informers[n].Ready
	}
	return status
}

func (f *Factory) stateLocked() factory.State {
	running := func(e *entry) bool {
		r := e.informer.Current()
		return r != nil && r.Err() == nil
	}
	switch {
	case f.refusal != nil:
		return factory.Failed
	case f.shutDown:
		return factory.ShutDown
	case slices.ContainsFunc(f.members, running):
		return factory.Running
	case f.started == nil:
		return factory.NotStarted
	case len(f.members) == 0 && !f.stopped && f.started.Err() == nil:
		return factory.Running
	default:
		return factory.Stopped
	}
}

// worstLast orders the states of a running stream.
var worstLast = []factory.State{factory.Watching, factory.Syncing, factory.Polling, factory.NotInstalled, factory.Retrying}

func informerStatus(name string, report shared.Report, grace time.Duration) factory.InformerStatus {
	status := factory.InformerStatus{Resource: name, Objects: report.Objects, Relists: report.Relists, Version: report.Version}
	for _, handler := range report.Handlers {
		status.Handlers = append(status.Handlers, factory.HandlerStatus(handler))
	}
	var idle factory.State // of every stream, unless the informer runs
	switch {
	case !report.Started:
		idle = factory.NotStarted
	case errors.Is(report.Ended, shared.ErrCannotRun):
		idle, status.LastError = factory.Failed, report.Ended.Error()
	case report.Ended != nil:
		idle = factory.Stopped
	}

	status.State, status.Ready = factory.Watching, idle == "" && report.Settled
	if !report.Settled {
		status.State = factory.Syncing
	}
	for n, stream := range report.Streams {
		s := streamStatus(stream)
		if slices.Index(worstLast, s.State) > slices.Index(worstLast, status.State) {
			status.State = s.State
		}
		if n == 0 || s.LastContact.Before(status.LastContact) {
			status.LastContact = s.LastContact
		}
		if status.LastError == "" {
			status.LastError = s.LastError
		}
		for key, err := range stream.SetAside {
			if status.SetAside == nil {
				status.SetAside = map[string]string{}
			}
			status.SetAside[key] = err.Error()
		}
		status.Ready = status.Ready && (stream.Watching || stream.Absent || time.Since(stream.Down) < grace)
		if idle != "" {
			s.State = idle
		}
		status.Streams = append(status.Streams, s)
	}
	if idle != "" {
		status.State = idle
	}
	return status
}

func streamStatus(stream shared.Stream) factory.StreamStatus {
	s := factory.StreamStatus{Namespace: stream.Namespace, Version: stream.Version, LastContact: stream.LastContact, DownSince: stream.Down}
	if stream.Failure != nil {
		s.LastError = stream.Failure.Error()
	}
	switch {
	case stream.Watching:
		s.State = factory.Watching
	case stream.Missing:
		s.State = factory.NotInstalled
	case stream.Polling:
		s.State = factory.Polling
	case stream.Failure != nil:
		s.State = factory.Retrying
	default:
		s.State = factory.Syncing
	}
	return s
}
