package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

func TestAnOutageEndsOnlyWhenTheNodeHasRunForAWhile(t *testing.T) {
	const healAfter, step = 15 * time.Minute, 20 * time.Second
	// A letter is the process that gossip shows at one step, and a dash is none. With a question mark the observer is cut off.
	for history, lasts := range map[string]bool{
		strings.Repeat("a", 50):          false,
		strings.Repeat("-", 45):          false,
		strings.Repeat("-", 46):          true,
		strings.Repeat("-", 46) + "aa":   true,
		strings.Repeat("-", 46) + "aaaa": false,
		strings.Repeat("?", 46) + "a":    false,
		strings.Repeat("-aa", 17):        true,
		strings.Repeat("aabb", 13):       true,
		strings.Repeat("-aaaa", 17):      false,
	} {
		v, now := &view{}, time.Now()
		for _, process := range history {
			next := &view{peers: []nodeinfo.Peer{{Name: "n1", Alive: process >= 'a'}}, cutOff: process == '?', instances: map[string][]gossip.Member{"n1": {{Instance: string(process)}}}}
			next.noteOutages(v, now, func() time.Duration { return healAfter })
			v, now = next, now.Add(step)
		}
		require.Equal(t, lasts, v.outages["n1"].lasts(healAfter), history)
		require.False(t, v.outages["n1"].lasts(0), "never")
	}
}
