package harness

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/tools/check/history"
)

// Check is a running `raftmq check`.
type Check struct {
	t            testing.TB
	cmd          *exec.Cmd
	report       strings.Builder
	acknowledged atomic.Int64
	stale        atomic.Bool // the next count began before the wait did
	ended        chan string // gets what it printed, progress aside
}

// StartCheck runs a check through every node until Finish. A wrapper, such as `ip netns exec NAME`, may run it.
func StartCheck(t testing.TB, nameServers, flags []string, wrapper ...string) *Check {
	t.Helper()
	args := slices.Concat(wrapper, []string{Binary(t), "check", "--json", "--any-node", "--duration", "30m", "-n", strings.Join(nameServers, ";")}, flags)
	c := &Check{t: t, cmd: Command(t, args[0], args[1:]...), ended: make(chan string, 1)}
	c.cmd.Stdout = &c.report
	progress, err := c.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, c.cmd.Start())
	go func() {
		var rest strings.Builder
		for lines := bufio.NewScanner(progress); lines.Scan(); {
			var count int64
			if _, err := fmt.Sscanf(lines.Text(), "%s %d acknowledged", new(string), &count); err != nil {
				fmt.Fprintln(&rest, lines.Text())
			} else if !c.stale.Swap(false) {
				c.acknowledged.Add(count)
			}
		}
		c.ended <- rest.String()
	}()
	c.AwaitMore(1)
	return c
}

// AwaitMore waits until the check has reported n acknowledgements more.
func (c *Check) AwaitMore(n int64) {
	c.t.Helper()
	c.stale.Store(true)
	n += c.acknowledged.Load()
	Eventually(c.t, "the check's sends", func() error {
		if len(c.ended) > 0 {
			c.t.Fatal("the check has ended:", <-c.ended)
		}
		if got := c.acknowledged.Load(); got < n {
			return fmt.Errorf("%d of %d", got, n)
		}
		return nil
	})
}

// Finish interrupts the load, and returns the report and the exit code.
func (c *Check) Finish() (report history.Report, code int) {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Signal(os.Interrupt))
	complaints := <-c.ended
	_ = c.cmd.Wait() // the code says it
	require.NoError(c.t, json.Unmarshal([]byte(c.report.String()), &report), complaints)
	return report, c.cmd.ProcessState.ExitCode()
}

// RequirePass is Finish for a check that must find nothing.
func (c *Check) RequirePass() history.Report {
	c.t.Helper()
	report, code := c.Finish()
	require.Empty(c.t, report.Violations)
	require.Zero(c.t, code)
	return report
}
