package server

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the case in which a test binary is killed or times out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
