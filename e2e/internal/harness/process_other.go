//go:build !unix

package harness

import (
	"os/exec"
	"syscall"
	"testing"
)

const pauseSignal, resumeSignal = syscall.Signal(0), syscall.Signal(0)

func startReaper(string) error { return nil }

func adopt(t testing.TB, _ *exec.Cmd) {
	t.Skip("tests of real processes need Unix signals and process groups")
}
