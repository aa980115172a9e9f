//go:build !linux

package server

import "net"

// ReservePort finds a port that is free now. Only Linux can keep it so.
func ReservePort() (*Port, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Port{number: listener.Addr().(*net.TCPAddr).Port, Release: func() {}}, listener.Close()
}
