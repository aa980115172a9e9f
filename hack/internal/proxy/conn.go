package proxy

import (
	"errors"
	"net"
)

// settle makes the listener and the connections agree with the faults. It needs the lock.
func (p *Proxy) settle() {
	defer p.changed.Broadcast()
	down := p.stopped || p.has(refuse)
	if down && p.listener != nil {
		_ = p.listener.Close() // Its server may have closed it.
		p.listener = nil
	}
	if down || p.has(reset) {
		p.closeAll()
	}
	if down || p.listener != nil {
		return
	}
	inner, err := net.Listen("tcp", p.port.Address())
	if err != nil {
		p.err = errors.Join(p.err, err)
		return
	}
	l := &listener{Listener: inner, proxy: p}
	p.listener = l
	p.running.Go(func() { _ = p.front.ServeTLS(l, "", "") }) // It ends when l is closed.
}

// closeAll needs the lock.
func (p *Proxy) closeAll() {
	for c := range p.conns {
		_ = c.Conn.Close() // The client may have been first.
	}
	clear(p.conns)
	p.changed.Broadcast()
}

type listener struct {
	net.Listener
	proxy *Proxy
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: inner, proxy: l.proxy}
		if l.admit(c) {
			return c, nil
		}
		_ = inner.(*net.TCPConn).SetLinger(0) // A plain close would do too.
		_ = inner.Close()
	}
}

func (l *listener) admit(c *conn) bool {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections++
	if p.listener != l || p.has(reset) {
		return false
	}
	p.conns[c] = struct{}{}
	return true
}

// conn is a client's connection, below TLS, so a black hole swallows HTTP/2 pings too.
type conn struct {
	net.Conn
	proxy *Proxy
	// stranded is guarded by the proxy's lock.
	stranded bool
}

// pass waits while the connection is black-holed, and reports whether it is still open.
func (c *conn) pass() bool {
	p := c.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.conns[c]; !open || !c.stranded && !p.has(blackHole) {
			return open
		}
		p.changed.Wait()
	}
}

func (c *conn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if !c.pass() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(data []byte) (int, error) {
	if !c.pass() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func (c *conn) Close() error {
	c.pass()
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	delete(c.proxy.conns, c)
	return c.Conn.Close()
}
