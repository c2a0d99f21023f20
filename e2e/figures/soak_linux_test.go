package figures

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/bench"
)

// The second and the last of six spells at full load, through which the Raft log is cut every few
// seconds and retention runs. Memory and disk are the leader's.
func BenchmarkSoak(b *testing.B) {
	c := harness.Start(b, harness.Options{Groups: 1, Flags: strings.Fields("--checkpoint-size 32MiB --segment-size 32MiB --retention-size 256MiB")})
	for _, spell := range []string{"", "early", "", "", "", "late"} {
		leader := c.Leader(0)
		output, err := harness.Command(b, harness.Binary(b), "bench", "--json", "-n", leader.NameServerAddr(), "--duration", sized("20s", "1s")).Output()
		require.NoError(b, err)
		var result bench.Result
		require.NoError(b, json.Unmarshal(output, &result))
		if spell != "" {
			usage, _ := harness.Run(b, "du", "-sk", leader.Dir) // it may miss a file that goes meanwhile
			report(b, result.MessagesPerSecond, spell+"-msg/s")
			report(b, float64(leader.AnonymousBytes())/mb, spell+"-anon-MB")
			report(b, number(b, strings.Fields(harness.Tail(usage, 1))[0])*1024/mb, spell+"-disk-MB")
		}
	}
}
