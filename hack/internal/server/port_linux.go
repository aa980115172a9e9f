package server

import (
	"fmt"
	"syscall"
)

// ReservePort binds a socket and never listens on it. A listener that sets
// SO_REUSEADDR, as Go's do, may then ask for that port by number.
func ReservePort() (*Port, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	port := &Port{Release: func() { _ = syscall.Close(fd) }} // Nothing was written.
	if port.number, err = bindAny(fd); err != nil {
		port.Release()
		return nil, fmt.Errorf("reserve a port: %w", err)
	}
	return port, nil
}

func bindAny(fd int) (int, error) {
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	address, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return address.(*syscall.SockaddrInet4).Port, nil
}
