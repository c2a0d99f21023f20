package harness

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// command prepares a process that does not outlive the test binary, however that
// ends. It does not inherit the user's RAFTMQ_* settings.
func command(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RAFTMQ_") })
	cmd.WaitDelay = 5 * time.Second
	adopt(t, cmd)
	return cmd
}

// Command prepares a process that outlives neither the test nor the test binary.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := command(t, name, args...)
	t.Cleanup(func() {
		if cmd.Process != nil {
			_ = cmd.Process.Kill() // it may have ended
		}
	})
	return cmd
}

// Run runs a program to its end, or for Patience at most, and returns all that it printed.
func Run(t testing.TB, name string, args ...string) (string, error) {
	var out strings.Builder
	cmd := Command(t, name, args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	return out.String(), err
}

// CLI runs a raftmq command as Run does.
func CLI(t testing.TB, args ...string) (string, error) {
	t.Helper()
	return Run(t, Binary(t), args...)
}

// Admin runs a management command, such as "node list", against this node.
func (n *Node) Admin(args ...string) (string, error) {
	n.t.Helper()
	return CLI(n.t, slices.Concat(args, []string{"--node", n.PeerAddr()})...)
}
