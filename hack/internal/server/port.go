package server

import "fmt"

// Port is a loopback port that can be listened on again and again. On Linux nobody
// else is given it meanwhile, so a client of a server that is down gets a refusal,
// and never another test's server.
type Port struct {
	number int
	// Release gives the port up. Call it once.
	Release func()
}

// Address returns the host and port.
func (p *Port) Address() string { return fmt.Sprint("127.0.0.1:", p.number) }
