package remoting

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

func TestRepeatedSendIsStoredOnceAcrossAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := byRole(t, startCluster(t, 3, 1))
	c := followers[0].client()
	c.expect(protocol.InvalidParameter, with(putTopicRequest("once", 1), fields{"attributes": "+dedup.window=25h"}))
	c.must(with(putTopicRequest("once", 1), fields{"attributes": "+dedup.window=10m"}))
	c.must(sendRequest("once", "earlier"))
	first := c.must(sendRequest("once", "first", "UNIQ_KEY", "k"))
	c.must(sendRequest("plain", "first", "UNIQ_KEY", "k"))

	leader.stop()
	require.Eventually(t, func() bool {
		repeat := c.begin(sendRequest("once", "repeat", "UNIQ_KEY", "k"))()
		return repeat.Code == protocol.Success && repeat.Fields.Get("msgId") == first.Fields.Get("msgId")
	}, patience, time.Millisecond)
	c.must(sendRequest("plain", "repeat", "UNIQ_KEY", "k"))
	require.Equal(t, []string{"earlier", "first"}, bodiesOf(t, c.must(pullRequest("once", 0))))
	require.Equal(t, []string{"first", "repeat"}, bodiesOf(t, c.must(pullRequest("plain", 0))))
}
