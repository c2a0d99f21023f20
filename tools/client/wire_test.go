package client

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
)

// rocketMQRoute has bare keys, a slave, a broker without a master and a read-only one.
const rocketMQRoute = `{"brokerDatas":[{"brokerAddrs":{0:"b:1",1:"b:2"},"brokerName":"b"},{"brokerAddrs":{0:"[::1]:1"},"brokerName":"a"},` +
	`{"brokerAddrs":{1:"c:2"},"brokerName":"c"},{"brokerAddrs":{"0":"d:1"},"brokerName":"d"}],"queueDatas":[` +
	`{"brokerName":"b","perm":6,"writeQueueNums":2},{"brokerName":"a","perm":6,"writeQueueNums":1},` +
	`{"brokerName":"c","perm":6,"writeQueueNums":1},{"brokerName":"d","perm":4,"writeQueueNums":1}]}`

func writable(d protocol.QueueData) int32 { return permitted(d, protocol.PermWrite, d.WriteQueues) }

func TestRouteAsRocketMQWritesIt(t *testing.T) {
	queues, err := parseRoute([]byte(rocketMQRoute), "T", writable)
	require.NoError(t, err)
	require.Equal(t, []Queue{{"T", "a", 0, "[::1]:1"}, {"T", "b", 0, "b:1"}, {"T", "b", 1, "b:1"}}, queues)
}

func FuzzRoute(f *testing.F) {
	f.Add([]byte(rocketMQRoute))
	f.Add(bytes.ReplaceAll([]byte(rocketMQRoute), []byte(":2}"), []byte(":2000000000}")))
	f.Fuzz(func(t *testing.T, body []byte) {
		queues, err := parseRoute(body, "T", writable)
		require.Equal(t, err == nil, len(queues) > 0)
		require.LessOrEqual(t, len(queues), maxQueues)
	})
}

func TestUniqueKeyHasTheJavaClientsForm(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 1, 0, time.UTC)
	key := uniqueKey(now)
	require.Regexp(t, `^[0-9A-F]{20}000003E8[0-9A-F]{4}$`, key)
	require.NotEqual(t, key, uniqueKey(now))
}
