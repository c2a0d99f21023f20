package figures

import (
	"strings"
	"testing"

	"github.com/raftmq/raftmq/e2e/internal/harness"
)

// Ten minutes at full load, through which the Raft log is cut every few seconds and retention
// runs. It compares the second and third minute with the last two. Memory and disk are the leader's.
func BenchmarkSoak(b *testing.B) {
	c := harness.Start(b, harness.Options{Groups: 1, Flags: strings.Fields("--segment-size 128MiB --retention-size 1GiB")})
	leader := c.Leader(0)
	term := leader.Replica(0).Term
	for _, spell := range []struct{ name, length string }{{"", "1m"}, {"early", "2m"}, {"", "5m"}, {"late", "2m"}} {
		result := load(b, leader, "--duration", sized(spell.length, "1s"))
		if spell.name != "" {
			usage, _ := harness.Run(b, "du", "-sk", leader.Dir) // it may miss a file that goes meanwhile
			report(b, result.MessagesPerSecond, spell.name+"-msg/s")
			report(b, result.Latency.P99, spell.name+"-p99-ms")
			report(b, float64(leader.AnonymousBytes())/mb, spell.name+"-anon-MB")
			report(b, number(b, strings.Fields(harness.Tail(usage, 1))[0])*1024/mb, spell.name+"-disk-MB")
		}
	}
	report(b, float64(leader.Replica(0).Term-term), "elections")
}
