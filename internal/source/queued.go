package source

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/buffer"
)

// queuedStream reads a fake's watch as fast as it is written, as client-go's informer does.
// A fake panics once 100 events are waiting, and a slow transform or index function would
// let that happen.
type queuedStream struct {
	inner   *channelStream
	end     context.CancelFunc
	reader  sync.WaitGroup
	arrived chan struct{}
	current decoded // valid until the next event, as any payload is

	mu    sync.Mutex
	queue *buffer.TypedRingGrowing[watch.Event]
	err   error // follows the queue
}

func newQueuedStream(ctx context.Context, w watch.Interface) *queuedStream {
	ctx, end := context.WithCancel(ctx)
	s := &queuedStream{
		inner: &channelStream{ctx: ctx, watch: w, events: w.ResultChan()}, end: end,
		arrived: make(chan struct{}, 1), queue: buffer.NewTypedRingGrowing[watch.Event](buffer.RingGrowingOptions{}),
	}
	s.reader.Go(func() {
		for s.put(s.inner.receive()) {
		}
	})
	return s
}

// put reports whether more may follow.
func (s *queuedStream) put(event watch.Event, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = err; err == nil {
		s.queue.WriteOne(event)
	}
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	return err == nil
}

func (s *queuedStream) Next() (watch.EventType, Payload, error) {
	for {
		s.mu.Lock()
		event, found := s.queue.ReadOne()
		err := s.err
		s.mu.Unlock()
		switch {
		case found:
			s.current = decoded{event.Object}
			return event.Type, &s.current, nil
		case err != nil:
			return "", nil, err
		}
		<-s.arrived
	}
}

func (s *queuedStream) Buffered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue.Len() > 0
}

func (s *queuedStream) Close() {
	s.end()
	s.reader.Wait()
	s.inner.Close()
}
