package disks

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const entryBytes = 20

func awaitMetric(t *testing.T, n *harness.Node, name, value string) {
	t.Helper()
	harness.Eventually(t, name, func() error {
		if found := regexp.MustCompile(`(?m)^` + name + `\{.*\} (.*)`).FindStringSubmatch(n.Metrics()); found == nil || !regexp.MustCompile(value).MatchString(found[1]) {
			return fmt.Errorf("it is %q", found)
		}
		return nil
	})
}

func TestTheScrubRepairsWhatNobodyReads(t *testing.T) {
	c := start(t)
	fill(t, c, 4)
	c.RequireIdenticalReplicas()
	sound := map[string][]byte{}
	for i, damage := range []struct {
		pattern string
		at      int64
	}{{"commitlog/0*", 100_000}, {"consumequeue/t@*/0/0*", 6*entryBytes - 1}, {"consumequeue/t@*/0/0*", 5*entryBytes + 7}} {
		path := files(t, c.Nodes[i], damage.pattern)[0]
		var err error
		sound[path], err = os.ReadFile(path)
		require.NoError(t, err)
		flipBit(t, path, damage.at)
	}
	c.Start()
	for path, want := range sound {
		harness.Eventually(t, "the repair of "+path, func() error {
			if got, err := os.ReadFile(path); string(got) != string(want) {
				return fmt.Errorf("it differs (%v)", err)
			}
			return nil
		})
	}
	for _, n := range c.Nodes {
		awaitMetric(t, n, "raftmq_damage_found_total", "^1$")
		awaitMetric(t, n, "raftmq_damaged_bytes", "^0$")
		awaitMetric(t, n, "raftmq_scrub_passes_total", "^[1-9]")
	}
}

func TestALoneNodeSkipsNoMessageAndReportsWhatItCannotRepair(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--topics", "t:1"}}).Nodes[0]
	for _, tag := range []string{"other", "wanted", "other"} {
		n.Broker(0).Send("t", 0, tag, tag)
	}
	for _, read := range []*transport.Command{
		harness.PullRequest("t", 0, 0, harness.Fields{"subscription": "wanted"}),
		harness.Request(protocol.PopMessage, harness.Fields{
			"consumerGroup": "g", "topic": "t", "queueId": 0, "maxMsgNums": 32, "invisibleTime": 60_000, "pollTime": 0, "bornTime": 1,
			"initMode": 0, "expType": "TAG", "exp": "wanted",
		}, nil),
	} {
		n.Stop()
		flipBit(t, files(t, n, "consumequeue/t@*/0/0*")[0], 2*entryBytes-1)
		n.Start()
		require.Equal(t, []string{"wanted"}, harness.Bodies(n.Broker(0).Records(n.Broker(0).Do(read))))
	}

	flipBit(t, files(t, n, "commitlog/0*")[0], 90)
	n.AwaitLog("cannot repair the CommitLog")
	awaitMetric(t, n, "raftmq_damaged_bytes", "^[1-9]")
	output, _ := harness.CLI(t, "status", "-n", n.NameServerAddr())
	require.Contains(t, output, "awaiting repair")
}
