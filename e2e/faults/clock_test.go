//go:build clock && unix

package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

const ahead, back = syscall.SIGUSR1, syscall.SIGUSR2

// buildWithJumpingClock builds raftmq with a wall clock that signals move, while the monotonic one
// runs on. Go reads the time without libc, so only an overlay of package time can do that to one process.
func buildWithJumpingClock(t *testing.T) string {
	root, err := harness.Run(t, "go", "env", "GOROOT")
	require.NoError(t, err)
	dir, timePackage := t.TempDir(), filepath.Join(strings.TrimSpace(root), "src", "time")
	source, err := os.ReadFile(filepath.Join(timePackage, "time.go"))
	require.NoError(t, err)
	const reading = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	require.Contains(t, string(source), reading, "this Go reads the clock in another way")
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(timePackage, "time.go"):                     write("time.go", strings.Replace(string(source), reading, reading+"\tsec += Shift.Load()\n", 1)),
		filepath.Join(timePackage, "shift.go"):                    write("shift.go", "package time\nimport \"sync/atomic\"\nvar Shift atomic.Int64\n"),
		filepath.Join(harness.Root(), "cmd", "raftmq", "jump.go"): filepath.Join(harness.Root(), "e2e", "faults", "testdata", "jump.go"),
	}})
	require.NoError(t, err)
	build := exec.Command("go", "build", "-buildvcs=false", "-overlay", write("overlay.json", string(overlay)), "-o", dir, "../../cmd/raftmq")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "raftmq")
}

func TestClockJumpsOfAnHour(t *testing.T) {
	binary := buildWithJumpingClock(t)
	for name, jump := range map[string]struct {
		leader       bool
		there, again syscall.Signal
	}{
		"leader ahead": {true, ahead, back}, "leader back": {true, back, ahead},
		"follower ahead": {false, ahead, back}, "follower back": {false, back, ahead},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t, harness.Options{Groups: 1, Flags: []string{"--topics", "t:1,timed:1"}})
			for _, n := range c.Nodes {
				n.Binary = binary
			}
			c.Start()
			leader := c.Leader(0)
			jumper := c.Others(leader)[0]
			if jump.leader {
				jumper = leader
			}
			load := goclient.StartLoad(t, c.NameServers(), goclient.LoadOptions{Topic: "t"})
			broker := leader.Broker(0)
			for body, delay := range map[string]string{"in seconds": "3", "in half an hour": "1800", "in two hours": "7200"} {
				timer := harness.TimerRequest("timed", body, record.PropTimerDelaySec, delay)
				broker.Do(timer)
			}
			require.True(t, locks(broker, "holder"))

			// Only a leader whose clock runs ahead ends a wait too soon.
			hasty, due := jump.leader && jump.there == ahead, []string{"in seconds"}
			jumper.Signal(jump.there)
			jumper.AwaitLog("jump 1")
			load.AwaitMore(300)
			require.Equal(t, hasty, locks(broker, "rival"))
			if hasty {
				due = append(due, "in half an hour")
				awaitLength(t, broker, len(due))
			}
			jumper.Signal(jump.again)
			jumper.AwaitLog("jump 2")
			load.AwaitMore(300)
			load.Stop()

			timer := harness.TimerRequest("timed", "afterwards", record.PropTimerDelaySec, "1")
			sent := time.Now()
			broker.Do(timer)
			due = append(due, "afterwards")
			awaitLength(t, broker, len(due))
			require.GreaterOrEqual(t, time.Since(sent), time.Second)
			require.ElementsMatch(t, due, harness.Bodies(broker.ReadQueue("timed", 0)))
			require.True(t, slices.IsSortedFunc(broker.ReadQueue("t", 0), func(a, b record.Record) int { return cmp.Compare(a.StoreTime(), b.StoreTime()) }))
			load.RequireStored(c.Nodes...)
			c.RequireIdenticalReplicas()
		})
	}
}

func locks(broker *harness.Conn, client string) bool {
	body := fmt.Sprintf(`{"consumerGroup":"g","clientId":%q,"mqSet":[{"brokerName":"broker-a","queueId":0,"topic":"t"}]}`, client)
	return strings.Contains(string(broker.Do(harness.Request(protocol.LockQueues, nil, []byte(body))).Body), "broker-a")
}

func awaitLength(t *testing.T, broker *harness.Conn, length int) {
	harness.Eventually(t, "timers", func() error {
		if _, end := broker.Bounds("timed", 0); end < int64(length) {
			return fmt.Errorf("%d of %d have fired", end, length)
		}
		return nil
	})
}
