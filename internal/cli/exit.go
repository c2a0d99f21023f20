package cli

import (
	"errors"
	"fmt"

	"github.com/raftmq/raftmq/internal/client"
)

// Exit codes, which docs/commands.md lists.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitNotFound    = 4
	exitUnhealthy   = 5
	exitViolation   = 6
)

// exitError gives an error its exit code.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

func exitWith(code int, format string, args ...any) error {
	return &exitError{code: code, err: fmt.Errorf(format, args...)}
}

func usageError(format string, args ...any) error { return exitWith(exitUsage, format, args...) }

func exitCode(err error) int {
	if coded, ok := errors.AsType[*exitError](err); ok {
		return coded.code
	}
	switch {
	case errors.Is(err, client.ErrUnreachable), errors.Is(err, client.ErrNoAnswer):
		return exitUnreachable
	case errors.Is(err, client.ErrNoTopic):
		return exitNotFound
	}
	return exitFailed
}
