//go:build unix

package server

import "syscall"

// Pause freezes the API server. Its connections stay open, and new ones are queued.
func (s *Server) Pause() error { return s.api.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume undoes [Server.Pause].
func (s *Server) Resume() error { return s.api.cmd.Process.Signal(syscall.SIGCONT) }
