package remoting

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

// runtimeFormats has each key of request 28 that rocketmq-exporter or mqadmin parses, under what they can parse.
var runtimeFormats = map[string]string{
	`-?\d{1,18}`: `bootTimestamp commitLogMinOffset commitLogMaxOffset dispatchBehindBytes dispatchMaxBuffer earliestMessageTimeStamp
		msgPutTotalTodayNow msgPutTotalTodayMorning msgPutTotalYesterdayMorning msgGetTotalTodayNow msgGetTotalTodayMorning msgGetTotalYesterdayMorning
		sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills
		pullThreadPoolQueueSize pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills
		queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
		pageCacheLockTimeMills getMessageEntireTimeMax putMessageEntireTimeMax putMessageTimesTotal putMessageSizeTotal
		startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs timerCongestNum timerReadBehind timerOffsetBehind`,
	`\d{1,9}`:                    `brokerVersion`,
	`\d+\.\d+`:                   `commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize putLatency99 putLatency999 timerEnqueueTps timerDequeueTps`,
	`\d+\.\d+ \d+\.\d+ \d+\.\d+`: `putTps getFoundTps getMissTps getTotalTps getTransferredTps getTransferedTps`,
	`[\d.]+ B`:                   `remainHowManyDataToFlush`,
	`.+`:                         `runtime brokerVersionDesc`,
	`Total : [\d.]+ (B|[KMGTPE]iB), Free : [\d.]+ (B|[KMGTPE]iB)\.`: `commitLogDirCapacity`,
	strings.ReplaceAll(regexp.QuoteMeta(`[<=0ms]:N [0~10ms]:N [10~50ms]:N [50~100ms]:N [100~200ms]:N [200~500ms]:N [500ms~1s]:N `+
		`[1~2s]:N [2~3s]:N [3~4s]:N [4~5s]:N [5~10s]:N [10s~]:N `), "N", `\d{1,9}`): `putMessageDistributeTime`,
}

// runtimeFigures checks every format, and returns the table with the first number of each value.
func (c *client) runtimeFigures() (map[string]string, map[string]float64) {
	table := decodeJSON[map[string]map[string]string](c.t, c.must(request(protocol.GetRuntimeInfo, nil, nil)))["table"]
	numbers := map[string]float64{}
	for format, keys := range runtimeFormats {
		for key := range strings.FieldsSeq(keys) {
			require.Regexp(c.t, "^"+format+"$", table[key], key)
			numbers[key], _ = strconv.ParseFloat(strings.Fields(table[key])[0], 64)
		}
	}
	return table, numbers
}

func TestRuntimeInfoHasWhatTheExporterParsesAndFollowsTraffic(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	table, before := c.runtimeFigures()
	_, size, err := n.Core.Disk.Usage()
	require.NoError(t, err)
	shown, err := humanize.ParseBytes(regexp.MustCompile(`: (.*?),`).FindStringSubmatch(table["commitLogDirCapacity"])[1])
	require.NoError(t, err)
	require.InEpsilon(t, size, shown, 0.001)

	c.must(putTopicRequest("T", 1))
	c.must(sendRequest("T", "at once", record.PropTimerDelayMs, "50"))
	c.must(sendRequest("T", "not yet", record.PropTimerDelayMs, "3600000"))
	c.must(heldPullRequest("T", 0))
	c.expect(protocol.PullNotFound, pullRequest("T", 1))
	n.sample()
	_, after := c.runtimeFigures()
	for key := range strings.FieldsSeq(`commitLogMaxOffset earliestMessageTimeStamp putTps getFoundTps getMissTps getTotalTps getTransferredTps
		getTransferedTps putLatency99 putLatency999 timerEnqueueTps timerDequeueTps`) {
		require.Greater(t, after[key], before[key], key)
	}
	for key, want := range map[string]float64{
		"msgPutTotalTodayNow": 1, "msgGetTotalTodayNow": 1, "putMessageTimesTotal": 2, "putMessageSizeTotal": 14, "putMessageAverageSize": 7, "timerCongestNum": 1,
	} {
		require.Equal(t, want, after[key], key)
	}
}

func TestRuntimeInfoShowsRequestsThatWaitAndHowLongTheyTook(t *testing.T) {
	t.Parallel()
	const slow = 60
	n := startNode(t)
	c, large := n.client(), strings.Repeat("x", 2<<20)
	c.must(sendRequest("T", "small"))
	for _, kind := range []struct {
		work         core.Work
		queue, worst string
		request      *transport.Command
	}{
		{core.Sending, "send", "putMessageEntireTimeMax", sendRequest("T", large)},
		{core.Reading, "pull", "getMessageEntireTimeMax", pullRequest("T", 1)},
	} {
		grant := n.exhaust(kind.work)
		answer := n.client().begin(kind.request)
		require.Eventually(t, func() bool {
			_, figures := c.runtimeFigures()
			return figures[kind.queue+"ThreadPoolQueueSize"] == 1 && figures[kind.queue+"ThreadPoolQueueHeadWaitTimeMills"] >= slow
		}, patience, 10*time.Millisecond)
		grant.Release()
		require.Equal(t, protocol.Success, answer().Code)
		_, figures := c.runtimeFigures()
		require.GreaterOrEqual(t, figures[kind.worst], float64(slow))
	}
	n.sample()
	table, figures := c.runtimeFigures()
	require.Greater(t, figures["putLatency99"], 50.0)
	_, slower, _ := strings.Cut(table["putMessageDistributeTime"], "[50~100ms]")
	require.Regexp(t, `:[12] `, slower)
}

func TestEveryListedTopicHasTheStatisticsThatTheExporterAsksFor(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	c := n.client()
	c.must(heartbeatRequest("c", "T", "*", "1"))
	c.kill("T", 1)
	topics := decodeJSON[map[string][]string](t, n.nameServer().must(request(protocol.GetTopicList, nil, nil)))["topicList"]
	require.Subset(t, topics, []string{"T", protocol.AutoCreateTopic})
	for _, topic := range topics {
		require.Contains(t, string(c.must(queueRequest(protocol.GetTopicStats, topic)).Body), "maxOffset")
		c.must(queueRequest(protocol.GetTopicConsumers, topic))
		for name := range strings.FieldsSeq("TOPIC_PUT_NUMS TOPIC_PUT_SIZE GROUP_GET_NUMS GROUP_GET_SIZE SNDBCK_PUT_NUMS BROKER_PUT_NUMS BROKER_GET_NUMS") {
			c.must(request(protocol.GetStats, fields{"statsName": name, "statsKey": topic}, nil))
		}
	}
}
