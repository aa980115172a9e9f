package reflector

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Source is a way to list and watch one collection. Get one from
// [FromListerWatcher] or [FromTypedClient].
type Source interface {
	// list returns one page.
	list(context.Context, metav1.ListOptions) (runtime.Object, error)
	// listMetadata is list, for a caller that reads only ObjectMeta.
	listMetadata(context.Context, metav1.ListOptions) (runtime.Object, error)
	// watch opens a stream that lives until it is closed or the context ends.
	watch(context.Context, metav1.ListOptions) (stream, error)
	abilities() abilities
}

type abilities struct {
	// streamsLists says that a streamed list is worth trying.
	streamsLists bool
	// resumes says that a watch from an old version replays every change since.
	// A fake's does not: it forgets deletions.
	resumes bool
}

type stream interface {
	// next blocks for an event. It returns io.EOF when the server ends the stream.
	next() (watch.Event, error)
	close()
}
