package server

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
)

// tailSize is how much of a process's log an error shows.
const tailSize = 2000

// process is a child that is ended by its id, and dies with us where it can.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu  sync.Mutex
	log []byte
}

func (s *Server) spawn(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = p
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.processes = append(s.processes, p)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The log says more than the status.
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have exited already.
	<-p.exited
}

// Write keeps the end of the log.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = append(p.log, text...)
	p.log = p.log[max(0, len(p.log)-tailSize):]
	return len(text), nil
}

func (p *process) tail() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprintf("the log of %s ends:\n%s", filepath.Base(p.cmd.Path), p.log)
}
