//go:build !unix

package chaos

import "syscall"

const (
	canPause                  = false
	pauseSignal, resumeSignal = syscall.Signal(0), syscall.Signal(0)
)
