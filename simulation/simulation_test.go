package simulation_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/simulation"
)

var (
	first  = flag.Uint64("first", 1, "the first seed")
	seeds  = flag.Uint64("seeds", 12, "how many seeds to run")
	traces = flag.String("traces", filepath.Join(os.TempDir(), "raftmq-simulation"), "the folder that keeps the traces of failed seeds")
	freeze = flag.Duration("freeze", time.Minute, "how long simulated time may stand still")
	level  slog.Level
)

func TestMain(m *testing.M) {
	flag.TextVar(&level, "level", slog.LevelInfo, "the least level of a log line in a trace")
	iosync.Simulate()
	debug.SetGCPercent(400)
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
			var seconds atomic.Int64
			go watchForFreeze(t.Context(), &seconds, trace)
			synctest.Test(t, func(t *testing.T) {
				go count(t.Context(), &seconds, trace)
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

// count runs inside the bubble, and ends a run that goes on for ever.
func count(ctx context.Context, seconds *atomic.Int64, trace *os.File) {
	for ticks := time.Tick(time.Second); seconds.Add(1) < 30*60; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
	abort("the run has not ended in 30 simulated minutes", trace)
}

// watchForFreeze runs outside the bubble. Nothing but the end of the process can stop a frozen run.
func watchForFreeze(ctx context.Context, seconds *atomic.Int64, trace *os.File) {
	for before := int64(-1); seconds.Load() > before; {
		before = seconds.Load()
		select {
		case <-time.After(*freeze):
		case <-ctx.Done():
			return
		}
	}
	abort("simulated time stands still: a goroutine spins, or waits for a lock that should be iosync's", trace)
}

func abort(reason string, trace *os.File) {
	_ = pprof.Lookup("goroutine").WriteTo(trace, 2)
	panic(reason + "; the trace is " + trace.Name())
}
