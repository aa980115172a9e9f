package shared

import (
	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// Report is an informer at one moment.
type Report struct {
	Started bool
	// Ended is why the latest run ended, or nil.
	Ended error
	// Settled says that the store shows what the streams have read.
	Settled          bool
	Objects, Relists int
	Version          string
	Streams          []Stream
	Handlers         []Handler
}

// Stream is one feed.
type Stream struct {
	listwatch.Status
	Namespace, Version string
	// Absent says that the resource is optional and not there.
	Absent bool
	// Failure is Status.Err, explained.
	Failure error
}

// Handler is one registration.
type Handler struct {
	AddedAt string
	Backlog int
}

// Report waits for no callback.
func (i *Informer) Report() Report {
	report := Report{
		Settled: i.settled(),
		Objects: int(max(i.contents.count.Load(), 0)),
		Relists: int(i.relists.Load()),
		Version: i.LastSyncResourceVersion(),
	}
	if s := i.session(); s != nil {
		report.Started, report.Ended = true, s.Err()
	}
	for _, f := range i.wanted.Load().feeds {
		stream := Stream{Status: f.loop.Status(), Namespace: f.namespace, Version: f.loop.Version()}
		if stream.Absent = f.absent(stream.Status); stream.Err != nil {
			stream.Failure = f.explain(stream.Err)
		}
		report.Streams = append(report.Streams, stream)
	}
	for _, l := range *i.listeners.Load() {
		report.Handlers = append(report.Handlers, Handler{l.site, l.waiting()})
	}
	return report
}
