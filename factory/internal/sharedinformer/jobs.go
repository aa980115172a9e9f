package sharedinformer

import (
	"context"
	"errors"

	"github.com/safeinformer/safeinformer/internal/listwatch"
)

// job is a wait, or a request, on behalf of one stream.
type job struct {
	stream *stream
	do     func(context.Context) error
}

type jobsOutcome int

const (
	jobsDone jobsOutcome = iota
	// jobsCalledOff: the caller's context, the run or the reason for them ended first.
	jobsCalledOff
	// jobFailed: one failed for a reason of its own, and the others were called off.
	jobFailed
)

var (
	errCalledOff = errors.New("called off")
	errPanicked  = errors.New("it panicked")
)

// runJobs does the jobs all at once, and ends them at the first failure, or with ctx, the run
// or callOff. They call the program's tweak and client, so they are tasks that Stop awaits.
// It returns what was wrong with the streams whose jobs did not succeed, if it can tell.
func (s *session) runJobs(ctx context.Context, callOff <-chan struct{}, name string, jobs []job) (outcome jobsOutcome, problems error) {
	jobCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	errs, finished := make([]error, len(jobs)), make(chan int, len(jobs))
	for n, j := range jobs {
		errs[n] = errCalledOff
		if !s.Go(name, func(context.Context) {
			defer func() { finished <- n }()
			errs[n] = errPanicked
			errs[n] = j.do(jobCtx)
		}) {
			finished <- n
		}
	}
	for range jobs {
		n := -1
		select {
		case n = <-finished:
		case <-ctx.Done():
		case <-s.Done():
		case <-callOff:
		}
		if n < 0 {
			cancel(errCalledOff)
			n = <-finished
		}
		if errors.Is(errs[n], errCalledOff) {
			outcome = max(outcome, jobsCalledOff)
		} else if errs[n] != nil {
			outcome = jobFailed
			cancel(errCalledOff)
		}
	}
	for n, j := range jobs {
		if failure, ok := errors.AsType[*listwatch.Error](errs[n]); ok {
			errs[n] = j.stream.explain(failure)
		} else if errors.Is(errs[n], errCalledOff) {
			errs[n] = j.stream.problem()
		}
	}
	return outcome, oneLine(errs)
}
