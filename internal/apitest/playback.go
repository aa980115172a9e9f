package apitest

import (
	"context"
	"errors"
	"io"
)

// playback is the body of a recording's reply: the collection, if that was asked for, and then
// whatever a watch is fed.
type playback struct {
	recording *Recording
	ctx       context.Context
	cancel    context.CancelFunc

	collection io.Reader
	// untilHook counts down the bytes to the next call of OnRead.
	untilHook int

	feed <-chan []byte
	fed  []byte
}

func newPlayback(ctx context.Context, r *Recording) *playback {
	p := &playback{recording: r}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

func (p *playback) Read(buffer []byte) (int, error) {
	if p.collection != nil {
		return p.readCollection(buffer)
	}
	if len(p.fed) == 0 {
		if p.feed == nil {
			return 0, io.EOF
		}
		select {
		case p.fed = <-p.feed:
		case <-p.ctx.Done():
			return 0, io.EOF
		}
	}
	n := copy(buffer, p.fed)
	p.fed = p.fed[n:]
	return n, nil
}

func (p *playback) readCollection(buffer []byte) (int, error) {
	if hook := p.recording.OnRead.Load(); hook != nil && p.untilHook <= 0 {
		(*hook)()
		p.untilHook = len(p.recording.whole.Data) / 10
	}
	n, err := p.collection.Read(buffer)
	p.untilHook -= n
	if errors.Is(err, io.EOF) {
		p.collection, err = nil, nil
	}
	return n, err
}

func (p *playback) Close() error {
	p.cancel()
	return nil
}
