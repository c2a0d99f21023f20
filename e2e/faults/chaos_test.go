package faults

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/chaos"
)

// chaosIn prepares a run that keeps its files in dir.
func chaosIn(t *testing.T, dir string, flags ...string) *exec.Cmd {
	cmd := harness.Command(t, harness.Binary(t), append([]string{"chaos"}, flags...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+dir)
	return cmd
}

func requireNothingLeft(t *testing.T, dir string) {
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
	processes, err := harness.Run(t, "ps", "-A", "-ww", "-o", "args")
	require.NoError(t, err)
	require.NotContains(t, processes, dir)
}

// These run one after another, since each keeps a core busy.
func TestFixedSeedsFindNothing(t *testing.T) {
	t.Parallel()
	for seed, nodes := range map[string]string{"1": "3", "2": "3", "3": "5"} {
		t.Run("seed "+seed, func(t *testing.T) {
			dir, err := os.MkdirTemp("", "raftmq-seed-") // which a failure leaves, with its evidence
			require.NoError(t, err)
			page := filepath.Join(t.TempDir(), "report.html")
			cmd := chaosIn(t, dir, "--seed", seed, "--nodes", nodes, "--duration", "20s", "--json", "--html", page)
			var progress strings.Builder
			cmd.Stderr = &progress
			output, err := cmd.Output()
			var result chaos.Result
			require.NoError(t, json.Unmarshal(output, &result), progress.String())
			require.Empty(t, result.Violations, "%sThe evidence is in %s", &progress, result.Kept)
			require.NoError(t, err)
			require.NotEmpty(t, result.Faults)
			require.True(t, result.Timers > 0 && result.Tenures > 0, result.Summary())
			for _, calls := range result.Calls {
				require.Positive(t, calls.OK, calls.Kind)
			}
			html, err := os.ReadFile(page)
			require.NoError(t, err)
			require.Contains(t, string(html), result.Faults[0].Text)
			requireNothingLeft(t, dir)
			require.NoError(t, os.Remove(dir))
		})
	}
}

func TestInterruptedChaosCleansUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := chaosIn(t, dir, "--seed", "1", "--faults", "pause", "--duration", "10m")
	progress, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var last string
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if last = lines.Text(); strings.Contains(last, "acknowledged") {
			require.NoError(t, cmd.Process.Signal(os.Interrupt))
		}
	}
	require.Error(t, cmd.Wait())
	require.Equal(t, "raftmq chaos: interrupted", last)
	requireNothingLeft(t, dir)
}
