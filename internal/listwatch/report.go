package listwatch

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/internal/retry"
	"github.com/safeinformer/safeinformer/internal/source"
)

// detailLevel is the verbosity at which every attempt is logged.
const detailLevel = 2

// report passes the end of an attempt to the status, and to the error handler or the log.
func (l *Loop) report(ctx context.Context, src source.Source, o retry.Outcome, next retry.Plan) {
	logger, failure := klog.FromContext(ctx), l.requests.failure(o.Verb(), o.Err)
	var inOutage bool
	if next.Failed {
		if !next.Policy.Accepts(o.Err) {
			l.options.Failures.Add(o.Err)
			// If the connection of a working watch breaks, only the next attempt can tell whether the server is down.
			if o.CameToNothing() || retry.Classify(o.Err) != retry.Unreachable {
				inOutage = l.outage.failed(logger, serverOf(src.Server(), o.Err), failure)
			}
		}
		l.health.failed(o, failure, next.Policy, inOutage)
		l.notifier.attempted(ctx)
	} else {
		l.notifier.ifChanged(ctx)
	}

	if next.Report && l.options.OnError != nil && ctx.Err() == nil {
		var err error = failure
		if o.Step == retry.Watch {
			err = o.Err // client-go wraps only the errors of lists.
		}
		l.options.OnError(ctx, err)
		if ctx.Err() != nil {
			l.restUntil = time.Now().Add(min(next.Delay, next.Policy.ErrorDelay(0)))
		}
		return
	}
	if !next.News || inOutage || ctx.Err() != nil {
		logger = logger.V(detailLevel)
	}
	message := "A list or watch has ended"
	if next.Failed {
		message = "A list or watch has failed, and will be tried again"
	}
	logger.Info(message, "type", l.options.Description, "step", o.Step, "err", o.Err, "next", next.Step, "delay", next.Delay)
}

// noteRecovery ends the loop's part in an outage, if the status shows that it can. A server that is
// starting may hold a watch, answer the check beside it, and then refuse the watch.
func (l *Loop) noteRecovery(ctx context.Context, status Status) {
	if (status.Watching && !status.Presumed) || status.Condition.Excused {
		l.outage.served(klog.FromContext(ctx))
	}
}
