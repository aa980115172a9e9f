package apitest

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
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
	// feedsGzip says that what is fed must be framed as gzip. inMember says that this has begun.
	feedsGzip, inMember bool
	// framed is the rest of the current block of that framing, in parts.
	framed net.Buffers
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
	if len(p.fed) == 0 && len(p.framed) == 0 {
		if p.feed == nil {
			return 0, io.EOF
		}
		select {
		case p.fed = <-p.feed:
		case <-p.ctx.Done():
			return 0, io.EOF
		}
	}
	if p.feedsGzip {
		return p.readFramed(buffer), nil
	}
	n := copy(buffer, p.fed)
	p.fed = p.fed[n:]
	return n, nil
}

// readFramed gives what is fed as uncompressed blocks of an endless gzip member. So an update costs
// about the same whoever unzips the collection.
func (p *playback) readFramed(buffer []byte) int {
	const header, flush = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "\x00\x00\x00\xff\xff"
	if !p.inMember {
		p.inMember, p.framed = true, net.Buffers{[]byte(header)}
	} else if len(p.framed) == 0 {
		size := uint16(min(len(p.fed), math.MaxUint16))
		start := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte{0}, size), ^size)
		p.framed, p.fed = net.Buffers{start, p.fed[:size], []byte(flush)}, p.fed[size:]
	}
	n, _ := p.framed.Read(buffer) // Its only error is the end of the block.
	return n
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
