package remoting

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

func TestOffsetCommits(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	query := queueRequest(protocol.QueryConsumerOffset, "T")
	c.expect(protocol.QueryNotFound, query)
	c.expect(protocol.TopicNotExist, commitRequest("T", 1))

	c.must(batchRequest("T", "a", "b", "c"))
	require.Zero(t, c.number("offset", query))
	c.expect(protocol.QueryNotFound, with(query, fields{"setZeroIfNotFound": false}))

	c.must(commitRequest("T", 3))
	require.NoError(t, c.Notify(commitRequest("T", 1)))
	require.EqualValues(t, 1, c.number("offset", query))
	c.must(with(pullRequest("T", 2), fields{"sysFlag": protocol.PullHasSubscription | protocol.PullCommitsOffset, "commitOffset": 2}))
	c.expect(protocol.InvalidParameter, commitRequest("T", -1))
	c.expect(protocol.InvalidParameter, with(commitRequest("T", 1), fields{"queueId": 9}))
	require.EqualValues(t, 2, c.number("offset", query))

	c.must(request(protocol.DeleteConsumerGroup, fields{"groupName": "g", "cleanOffset": true}, nil))
	c.expect(protocol.QueryNotFound, with(query, fields{"setZeroIfNotFound": false}))
}

func TestLookups(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	var stored []record.Record
	for i := range int64(3) {
		c.must(sendRequest("T", fmt.Sprint("m", i), "KEYS", fmt.Sprintf("all k%d", i), "UNIQ_KEY", fmt.Sprint("u", i)))
		stored = append(stored, recordsOf(t, c.must(pullRequest("T", i)))[0])
		require.Eventually(t, func() bool { return time.Now().UnixMilli() > stored[i].StoreTime() }, patience, time.Millisecond)
	}
	middle := stored[1].StoreTime()

	search := queueRequest(protocol.SearchOffsetByTime, "T")
	for when, want := range map[int64][2]int64{0: {0, 0}, middle: {1, 1}, math.MaxInt64: {3, 2}} {
		require.Equal(t, want[0], c.number("offset", with(search, fields{"timestamp": when})))
		require.Equal(t, want[1], c.number("offset", with(search, fields{"timestamp": when, "boundaryType": "UPPER"})))
	}
	require.Zero(t, c.number("offset", queueRequest(protocol.GetMinOffset, "T")))
	require.Equal(t, stored[0].StoreTime(), c.number("timestamp", queueRequest(protocol.GetEarliestStoreTime, "T")))
	require.Contains(t, string(c.must(queueRequest(protocol.GetTopicStats, "T")).Body),
		fmt.Sprintf(`{"brokerName":"broker-a","queueId":0,"topic":"T"}:{"lastUpdateTimestamp":%d,"maxOffset":3,"minOffset":0}`, stored[2].StoreTime()))

	query := request(protocol.QueryMessage, fields{"topic": "T", "key": "all", "maxNum": 32, "beginTimestamp": 0, "endTimestamp": math.MaxInt64}, nil)
	require.ElementsMatch(t, []string{"m0", "m1", "m2"}, bodiesOf(t, c.must(query)))
	require.ElementsMatch(t, []string{"m1", "m2"}, bodiesOf(t, c.must(with(query, fields{"beginTimestamp": middle}))))
	require.Equal(t, []string{"m2"}, bodiesOf(t, c.must(with(query, fields{"key": "u2", "_UNIQUE_KEY_QUERY": true}))))
	c.expect(protocol.QueryNotFound, with(query, fields{"topic": "t"}))

	view := request(protocol.ViewMessage, fields{"offset": stored[1].LogOffset()}, nil)
	require.Equal(t, []string{"m1"}, bodiesOf(t, c.must(view)))
	for _, bad := range []fields{{"offset": stored[1].LogOffset() + 1}, {"offset": -1}, {"offset": math.MaxInt64}, {"topic": "other"}} {
		require.Empty(t, c.expect(protocol.SystemError, with(view, bad)).Body)
	}
}
