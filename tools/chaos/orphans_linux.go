package chaos

import "syscall"

// endWithParent has a node die even if the run is killed before it can clean up.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
