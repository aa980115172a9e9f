package wire

import (
	"fmt"
	"io"
)

const (
	// A buffer starts small, since a program may have hundreds of watches that bring next to
	// nothing. Each time that reads fill it, it doubles, up to busyBuffer.
	initialBuffer = 1 << 10
	busyBuffer    = 16 << 10
	// A buffer above this size is dropped as soon as it is empty.
	keptBuffer    = 128 << 10
	maxEmptyReads = 100
)

// reader is a window on a reply, which grows to hold one frame.
type reader struct {
	source io.Reader
	limit  int
	buffer []byte
	// window is the part of buffer from the start of the current frame to the
	// last byte read. Reading may move it, so positions are kept as indexes.
	window []byte
	pos    int
	// written is how much of buffer may be other than zero.
	written int
	// released counts the bytes before the window.
	released int64
	err      error // From source.
}

// release starts a new frame at pos.
func (r *reader) release() {
	r.released += int64(r.pos)
	r.window, r.pos = r.window[r.pos:], 0
}

func (r *reader) offset() int64 { return r.released + int64(r.pos) }

// fill makes the window longer, or returns ErrTruncated or ErrTooLarge.
func (r *reader) fill() error {
	if len(r.window) >= r.limit {
		return ErrTooLarge
	}
	for empty := 0; r.err == nil; empty++ {
		if empty == maxEmptyReads {
			r.err = io.ErrNoProgress
			break
		}
		r.makeRoom()
		var n int
		n, r.err = r.source.Read(r.window[len(r.window):cap(r.window)])
		if n > 0 {
			r.window = r.window[:len(r.window)+n]
			r.written = max(r.written, len(r.buffer)-cap(r.window)+len(r.window))
			return nil
		}
	}
	return truncated(r.err)
}

func (r *reader) makeRoom() {
	size := len(r.buffer)
	if len(r.window) == 0 && size <= keptBuffer {
		// The next read may wait for long, and the last frame may be a deleted Secret.
		clear(r.buffer[:min(r.written, size)])
		r.written = 0
	}
	switch {
	case size == 0, size > keptBuffer && len(r.window) == 0:
		r.buffer = make([]byte, min(initialBuffer, r.limit))
	case len(r.window) == cap(r.window) && size < min(busyBuffer, r.limit),
		len(r.window) > size/2 && size < r.limit && cap(r.window)-len(r.window) < size/8:
		r.buffer = make([]byte, min(2*size, r.limit))
	case len(r.window) > 0 && cap(r.window)-len(r.window) >= size/8, cap(r.window) == size:
		return
	}
	r.window = r.buffer[:copy(r.buffer, r.window)]
}

// need makes n bytes available at pos.
func (r *reader) need(n int) error {
	for len(r.window)-r.pos < n {
		if err := r.fill(); err != nil {
			return err
		}
	}
	return nil
}

// atEnd tells whether the reply has ended cleanly, with nothing left unread.
func (r *reader) atEnd() bool {
	return r.err == io.EOF && len(r.window) == 0 //nolint:errorlint // Only io.EOF itself is a clean end.
}

func truncated(cause error) error {
	if cause == io.EOF { //nolint:errorlint // As in atEnd.
		cause = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%w: %w", ErrTruncated, cause)
}
