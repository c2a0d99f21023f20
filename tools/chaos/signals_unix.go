//go:build unix

package chaos

import "syscall"

const (
	canPause                  = true
	pauseSignal, resumeSignal = syscall.SIGSTOP, syscall.SIGCONT
)
