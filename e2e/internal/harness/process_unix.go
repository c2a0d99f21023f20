//go:build unix

package harness

import (
	"io"
	"os/exec"
	"syscall"
	"testing"
)

const (
	pauseSignal  = syscall.SIGSTOP
	resumeSignal = syscall.SIGCONT
)

// The reaper is a shell that leads the process group of all that the tests start.
// When the test binary ends, in whatever way, its end of the pipe closes and the
// reaper kills that group.
var reaper struct {
	group int
	pipe  io.Closer // kept, or the garbage collector would close it
}

func startReaper(tempDir string) (err error) {
	// The system hangs up on an orphaned group that has a paused member.
	cmd := exec.Command("sh", "-c", `trap '' HUP; read -r _; rm -rf "$1"; kill -s KILL 0`, "reaper", tempDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if reaper.pipe, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	reaper.group = cmd.Process.Pid
	return nil
}

func adopt(_ testing.TB, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: reaper.group}
}
