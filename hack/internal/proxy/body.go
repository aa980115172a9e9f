package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"
)

var errCut = errors.New("cut by the proxy")

func (p *Proxy) onResponse(response *http.Response) error {
	ctx := response.Request.Context()
	request := ctx.Value(requestKey{}).(*Request)
	if f := p.find(slow, request); f != nil {
		select {
		case <-time.After(f.delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	response.Body = &body{ReadCloser: response.Body, ctx: ctx, proxy: p, request: request}
	return nil
}

// body is a reply on its way from the server, which may be cut or stalled.
type body struct {
	io.ReadCloser
	ctx     context.Context
	proxy   *Proxy
	request *Request

	read int64
	// struck is the fault that the next Read obeys, rest what it has kept back, and
	// restErr what the server's body returned with that.
	struck  *fault
	rest    []byte
	restErr error
}

func (b *body) Read(data []byte) (int, error) {
	if b.struck != nil {
		return b.resume(data)
	}
	n, err := b.ReadCloser.Read(data)
	b.read += int64(n)
	for _, k := range []kind{cut, stall} {
		if f := b.proxy.find(k, b.request); f != nil && n > 0 && b.read > f.after {
			// A piece tends to end with an event, and a JSON event with "}\n".
			pass := max(n-2, 0)
			if left := f.after - (b.read - int64(n)); left > 0 {
				pass = min(pass, int(left))
			}
			b.struck, b.rest, b.restErr = f, slices.Clone(data[pass:n]), err
			return pass, nil
		}
	}
	return n, err
}

func (b *body) resume(data []byte) (int, error) {
	if b.struck.kind == cut {
		return 0, errCut
	}
	if err := b.proxy.awaitOff(b.ctx, b.struck); err != nil {
		return 0, err
	}
	n := copy(data, b.rest)
	if b.rest = b.rest[n:]; len(b.rest) > 0 {
		return n, nil
	}
	b.struck = nil
	return n, b.restErr
}

func (p *Proxy) awaitOff(ctx context.Context, f *fault) error {
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})()
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && slices.Contains(p.faults, f) {
		p.changed.Wait()
	}
	return ctx.Err()
}
