package apitest

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// stream is the body of a watch.
type stream struct {
	server  *Server
	request Request
	scope   scope
	epoch   int
	silent  bool
	from    int // the version at which it began
	sent    int // the last version
	pending bytes.Buffer
	// bookmarks and timeout are nil unless the server's habits call for them.
	bookmarks, timeout <-chan time.Time
	bookmarkDue        bool
	ended              bool
	closed             chan struct{}
}

func (s *Server) watchLocked(request Request, in scope) *http.Response {
	_, served := s.kinds[in.kind.Resource]
	w := &stream{
		server: s, request: request, scope: in,
		epoch: s.epoch, silent: !served, sent: request.version(), closed: make(chan struct{}),
	}
	streamed := request.Verb() == StreamedList
	if streamed || s.habits.ReplaysWatches || s.habits.NoVersions {
		w.sent = s.version
	}
	w.from = w.sent
	if streamed || s.habits.ReplaysWatches {
		for _, obj := range s.selectLocked(in) {
			w.pending.Write(s.renderLocked(in.kind.Event(watch.Added, obj)))
		}
	}
	if streamed {
		w.bookmarkLocked(true)
	}
	if request.Param("allowWatchBookmarks") == "true" {
		w.bookmarks = time.Tick(s.habits.BookmarkEvery)
	}
	if seconds, _ := strconv.Atoi(request.Param("timeoutSeconds")); seconds > 0 && s.habits.EndsWatches {
		w.timeout = time.After(time.Duration(seconds) * time.Second)
	}
	s.streams++
	response := Reply(http.StatusOK, in.kind.MediaType(), nil)
	response.Body = w
	return response
}

func (w *stream) bookmarkLocked(closing bool) {
	w.pending.Write(w.server.renderLocked(w.scope.kind.bookmark(w.sent, closing)))
}

func (w *stream) Read(p []byte) (int, error) {
	if err := w.await(); err != nil {
		return 0, err
	}
	return w.pending.Read(p)
}

// await returns nil once there is something to read.
func (w *stream) await() error {
	for {
		if err := w.request.Context().Err(); err != nil || w.pending.Len() > 0 {
			return err
		}
		changed, err := w.fill()
		if err != nil {
			return err
		}
		if w.pending.Len() == 0 {
			select {
			case <-changed:
			case <-w.bookmarks:
				w.bookmarkDue = true
			case <-w.timeout:
				w.ended = true
			case <-w.closed:
			case <-w.request.Context().Done():
			}
		}
	}
}

// fill adds the next event to pending, if there is one.
func (w *stream) fill() (changed <-chan struct{}, err error) {
	s := w.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case w.ended || w.isClosed():
		return nil, io.EOF
	case w.epoch != s.epoch && s.lastFrame == nil:
		return nil, io.ErrUnexpectedEOF
	case w.epoch != s.epoch:
		w.pending.Write(s.lastFrame)
		w.ended = true
	case w.silent:
	case w.sent < s.oldest:
		w.pending.Write(w.scope.kind.expired())
		w.ended = true
	case s.credit != 0 && !slices.Contains(s.muted, w.scope.namespace):
		w.advanceLocked()
	}
	if (w.ended || s.uninstalled && w.scope.kind == Cacti) && w.pending.Len() == 0 {
		return nil, io.EOF
	}
	return s.changed, nil
}

// advanceLocked adds the next change in scope to pending, or else a bookmark that is due.
func (w *stream) advanceLocked() {
	s := w.server
	next, _ := slices.BinarySearchFunc(s.history, w.sent+1, func(c change, version int) int { return c.version - version })
	for ; next < len(s.history) && w.pending.Len() == 0; next++ {
		w.pending.Write(s.renderLocked(w.scope.event(s.history[next])))
		w.sent = s.history[next].version
	}
	if w.pending.Len() > 0 {
		s.credit--
		return
	}
	if w.bookmarkDue && s.version > w.from {
		w.sent = s.version
		w.bookmarkLocked(false)
	}
	w.bookmarkDue = false
}

func (w *stream) isClosed() bool {
	select {
	case <-w.closed:
		return true
	default:
		return false
	}
}

func (w *stream) Close() error {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	if !w.isClosed() {
		close(w.closed)
		w.server.streams--
	}
	return nil
}
