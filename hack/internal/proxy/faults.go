package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

type kind int

const (
	refuse kind = iota
	reset
	blackHole
	slow
	reply
	cut
	stall
)

type fault struct {
	kind    kind
	match   Match
	delay   time.Duration
	handler http.Handler
	after   int64
}

// Refuse closes every connection and stops listening, like a server that has died.
func (p *Proxy) Refuse() (off func()) { return p.add(&fault{kind: refuse}) }

// Reset closes every connection, and each new one as soon as it is accepted. Unlike
// refusals, those show in [Proxy.Connections].
func (p *Proxy) Reset() (off func()) { return p.add(&fault{kind: reset}) }

// BlackHole lets no byte through in either direction, on old connections or new, and
// closes none. As after a real partition, what was sent meanwhile arrives at the end.
func (p *Proxy) BlackHole() (off func()) { return p.add(&fault{kind: blackHole}) }

// Strand black-holes the connections that are open now, for good. New ones work, as
// when a NAT has forgotten the old.
func (p *Proxy) Strand() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		c.stranded = true
	}
}

// Disconnect closes the connections that are open now.
func (p *Proxy) Disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeAll()
}

// Slow holds back the start of each reply. The server acts on the request at once.
func (p *Proxy) Slow(match Match, delay time.Duration) (off func()) {
	return p.add(&fault{kind: slow, match: match, delay: delay})
}

// Reply has handler answer new requests in place of the server.
func (p *Proxy) Reply(match Match, handler http.Handler) (off func()) {
	return p.add(&fault{kind: reply, match: match, handler: handler})
}

// Cut aborts replies, those in progress too, inside the first piece of body that takes
// them past after bytes. With 0, an open watch is cut inside its next event.
func (p *Proxy) Cut(match Match, after int64) (off func()) {
	return p.add(&fault{kind: cut, match: match, after: after})
}

// Stall is like [Proxy.Cut], but the reply goes quiet until the fault is off. Its
// connection stays well, and answers HTTP/2 pings.
func (p *Proxy) Stall(match Match, after int64) (off func()) {
	return p.add(&fault{kind: stall, match: match, after: after})
}

// Heal switches every fault off.
func (p *Proxy) Heal() { p.remove(func(*fault) bool { return true }) }

// BadGateway is for [Proxy.Reply]: a load balancer's 502, in HTML.
func BadGateway() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusBadGateway)
		_, _ = fmt.Fprintln(w, "<html><body><h1>502 Bad Gateway</h1></body></html>") // The client has gone.
	})
}

// TooManyRequests is for [Proxy.Reply]: a 429 with Retry-After.
func TooManyRequests(seconds int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", fmt.Sprint(seconds))
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	})
}

func (p *Proxy) add(f *fault) (off func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	p.settle()
	return func() { p.remove(func(other *fault) bool { return other == f }) }
}

func (p *Proxy) remove(which func(*fault) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = slices.DeleteFunc(p.faults, which)
	p.settle()
}

// has needs the lock.
func (p *Proxy) has(k kind) bool {
	return slices.ContainsFunc(p.faults, func(f *fault) bool { return f.kind == k })
}

// find returns the latest fault of a kind that applies to a request.
func (p *Proxy) find(k kind, request *Request) *fault {
	p.mu.Lock()
	faults, now := slices.Clone(p.faults), *request
	p.mu.Unlock()
	for _, f := range slices.Backward(faults) {
		if f.kind == k && f.match(now) {
			return f
		}
	}
	return nil
}
