package simulation_test

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/simulation"
)

var (
	first  = flag.Uint64("first", 1, "the first seed")
	seeds  = flag.Uint64("seeds", 24, "how many seeds to run")
	traces = flag.String("traces", filepath.Join(os.TempDir(), "raftmq-simulation"), "the folder that keeps the traces of failed seeds")
	level  slog.Level
)

func TestMain(m *testing.M) {
	flag.TextVar(&level, "level", slog.LevelInfo, "the least level of a log line in a trace")
	iosync.Simulate()
	os.Exit(m.Run())
}

func TestSeeds(t *testing.T) {
	require.NoError(t, os.MkdirAll(*traces, 0o755))
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// Unbuffered, so that it is whole if a node panics and takes the test with it.
			trace, err := os.CreateTemp(*traces, fmt.Sprintf("seed-%d-*.log", seed))
			require.NoError(t, err)
			defer trace.Close()
			synctest.Test(t, func(t *testing.T) {
				report := simulation.Run(seed, trace, level)
				t.Logf("%d faults. %s", len(report.Faults), report.Summary())
				for _, v := range report.Violations {
					finding := fmt.Sprintf("%s (%d times):\n  %s", v.Rule, v.Count, strings.Join(v.Evidence, "\n  "))
					fmt.Fprintln(trace, "JUDGE", finding)
					t.Errorf("%.2000s\nthe trace is %s", finding, trace.Name())
				}
			})
			require.NoError(t, os.Remove(trace.Name()))
		})
	}
}
