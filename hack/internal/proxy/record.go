package proxy

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Request is one request that reached the proxy, and its reply so far.
type Request struct {
	At     time.Time
	Method string
	Path   string
	Query  url.Values
	Header http.Header

	// Status is 0 until the reply has begun.
	Status int
	// Bytes is the length of the reply's body, compressed if the server did that.
	Bytes int64
	Done  bool
}

// Match chooses the requests that a fault applies to.
type Match func(Request) bool

// All is a [Match].
func All(Request) bool { return true }

// Watches is a [Match]. It includes streaming lists.
func Watches(r Request) bool { return r.Query.Get("watch") == "true" }

// StreamingLists is a [Match].
func StreamingLists(r Request) bool { return r.Query.Get("sendInitialEvents") == "true" }

// Reads is a [Match] for gets and lists.
func Reads(r Request) bool { return r.Method == http.MethodGet && !Watches(r) }

// PathContains returns a [Match].
func PathContains(part string) Match {
	return func(r Request) bool { return strings.Contains(r.Path, part) }
}

// Requests returns those that match, in order of arrival.
func (p *Proxy) Requests(match Match) (requests []Request) {
	p.mu.Lock()
	all := make([]Request, len(p.requests))
	for i, request := range p.requests {
		all[i] = *request
	}
	p.mu.Unlock()
	for _, request := range all {
		if match(request) {
			requests = append(requests, request)
		}
	}
	return requests
}

// Bytes adds up the replies to the requests that match.
func (p *Proxy) Bytes(match Match) (total int64) {
	for _, request := range p.Requests(match) {
		total += request.Bytes
	}
	return total
}

// Connections counts those that have been accepted.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connections
}

// record returns nil if the proxy has stopped.
func (p *Proxy) record(r *http.Request) *Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	p.running.Add(1)
	request := &Request{At: time.Now(), Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header.Clone()}
	p.requests = append(p.requests, request)
	return request
}

func (p *Proxy) finish(request *Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request.Done = true
	p.running.Done()
}

// recorder notes a reply before the client can see it.
type recorder struct {
	http.ResponseWriter
	proxy   *Proxy
	request *Request
}

func (r *recorder) note(status, bytes int) {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	if r.request.Status == 0 {
		r.request.Status = status
	}
	r.request.Bytes += int64(bytes)
}

func (r *recorder) WriteHeader(status int) {
	r.note(status, 0)
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.note(http.StatusOK, len(data))
	return r.ResponseWriter.Write(data)
}

// Unwrap lets an http.ResponseController flush.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
