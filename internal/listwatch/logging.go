package listwatch

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// HandleError is client-go's default error handler, for a call of [Options.OnError] by the loop
// that has the status. utilruntime's ErrorHandlers all get the error. But in an outage, which has
// been logged already, the line that the stock one of them writes goes down to verbosity 2.
func HandleError(ctx context.Context, status Status, names *cache.Reflector, err error) {
	if logger := klog.FromContext(ctx); status.InOutage && logger.GetSink() != nil {
		ctx = klog.NewContext(ctx, logger.WithSink(outageSink{logger.GetSink()}))
	}
	cache.DefaultWatchErrorHandler(ctx, names, err)
}

// outageSink knows utilruntime's logging handler by the name that it logs under, and changes no other's lines.
type outageSink struct{ logr.LogSink }

func (s outageSink) WithName(name string) logr.LogSink {
	if name == "UnhandledError" {
		return verboseSink{s.LogSink.WithName(name)}
	}
	return s.LogSink.WithName(name)
}

func (s outageSink) WithCallDepth(depth int) logr.LogSink {
	if sink, ok := s.LogSink.(logr.CallDepthLogSink); ok {
		return outageSink{sink.WithCallDepth(depth)}
	}
	return s
}

// verboseSink logs errors at the verbosity of details.
type verboseSink struct{ logr.LogSink }

func (s verboseSink) Error(err error, message string, keysAndValues ...any) {
	if s.Enabled(detailLevel) {
		s.Info(detailLevel, message, append([]any{"err", err}, keysAndValues...)...)
	}
}

// withoutCancellations returns a context for a request of the loop's own. The loop gives one up when the
// watch beside it fails, and client-go logs an error if that happens while it reads an error's body.
func withoutCancellations(ctx context.Context) context.Context {
	if logger := klog.FromContext(ctx); logger.GetSink() != nil {
		return klog.NewContext(ctx, logger.WithSink(cancellationSink{logger.GetSink()}))
	}
	return ctx
}

// cancellationSink logs a cancellation at the verbosity of details.
type cancellationSink struct{ logr.LogSink }

func (s cancellationSink) Error(err error, message string, keysAndValues ...any) {
	if errors.Is(err, context.Canceled) {
		verboseSink(s).Error(err, message, keysAndValues...)
	} else {
		s.LogSink.Error(err, message, keysAndValues...)
	}
}
