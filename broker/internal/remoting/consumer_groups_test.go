package remoting

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
	"github.com/raftmq/raftmq/transport"
)

func putGroupRequest(settings fields) *transport.Command {
	body := fields{"groupName": "g"}
	maps.Copy(body, settings)
	return jsonRequest(protocol.PutConsumerGroup, body)
}

func delaysOf(millis ...int64) fields {
	return fields{"groupRetryPolicy": fields{"type": "CUSTOMIZED", "customizedRetryPolicy": fields{"next": millis}}}
}

func growingDelay(settings fields) fields {
	return fields{"groupRetryPolicy": fields{"type": "EXPONENTIAL", "exponentialRetryPolicy": settings}}
}

func TestGroupSettingsComeBack(t *testing.T) {
	t.Parallel()
	c := startNode(t).client()
	requireSettings := func(want string) {
		t.Helper()
		require.JSONEq(t, want, string(c.must(request(protocol.GetConsumerGroup, fields{"group": "g"}, nil)).Body))
		list := decodeJSON[map[string]map[string]json.RawMessage](t, c.must(request(protocol.GetConsumerGroups, nil, nil)))
		require.JSONEq(t, want, string(list["subscriptionGroupTable"]["g"]))
	}
	const unusual = `{"groupName":"g","consumeEnable":false,"consumeBroadcastEnable":false,"retryQueueNums":3,"retryMaxTimes":5,
		"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":100,"max":900,"multiplier":3}},
		"notifyConsumerIdsChangedEnable":false,"consumeMessageOrderly":true,"consumeTimeoutMinute":7,
		"consumeFromMinEnable":false,"brokerId":2,"whichBrokerWhenConsumeSlowly":0,"groupSysFlag":4,"attributes":{}}`
	c.must(putGroupRequest(delaysOf(stockDelays...)))
	requireSettings(`{"groupName":"g","consumeEnable":true,"consumeBroadcastEnable":true,"retryQueueNums":1,"retryMaxTimes":16,
		"groupRetryPolicy":{"type":"CUSTOMIZED"},"notifyConsumerIdsChangedEnable":true,"consumeMessageOrderly":false,"consumeTimeoutMinute":15,
		"consumeFromMinEnable":true,"brokerId":0,"whichBrokerWhenConsumeSlowly":1,"groupSysFlag":0,"attributes":{}}`)
	c.must(request(protocol.PutConsumerGroup, nil, []byte(unusual)))
	requireSettings(unusual)
	require.EqualValues(t, 3, decodeJSON[topicBody](t, c.must(request(protocol.GetTopicConfig, fields{"topic": "%RETRY%g"}, nil))).WriteQueues)

	for _, bad := range []fields{
		delaysOf(0), delaysOf(1 << 62), delaysOf(make([]int64, 65)...), {"groupRetryPolicy": fields{"type": "LINEAR"}},
		growingDelay(fields{"multiplier": 0}), growingDelay(fields{"max": 1}), growingDelay(fields{"initial": 0, "max": 0, "multiplier": 0}),
		{"groupRetryPolicy": fields{"exponentialRetryPolicy": fields{"initial": 1}}},
		{"consumeTimeoutMinute": 0}, {"consumeTimeoutMinute": 1 << 30}, {"retryMaxTimes": -1},
		{"attributes": fields{"+priority.factor": "50"}}, {"subscriptionDataSet": []fields{{"topic": "T"}}},
	} {
		c.expect(protocol.InvalidParameter, putGroupRequest(bad))
		bad["groupName"] = "other"
		c.expect(protocol.InvalidParameter, jsonRequest(protocol.PutConsumerGroups, fields{"groupConfigList": []fields{{"groupName": "g"}, bad}}))
	}
	requireSettings(unusual)
}

func TestRetriesFollowThePolicyUnlessTheConsumerChooses(t *testing.T) {
	t.Parallel()
	c := startNode(t, func(c *service.Config) { c.DelayLevels = []time.Duration{time.Millisecond, time.Hour} }).client()
	c.must(sendRequest("T", "poison"))
	attempt, retries := c.awaitRecords("T", 0, 1)[0], int64(0)
	// No retry that waited for its usual level would come.
	comesBackAfter := func(millis int64, failure *transport.Command) {
		t.Helper()
		began := time.Now().UnixMilli()
		c.must(failure)
		attempt = c.awaitRecords("%RETRY%g", retries, 1)[0]
		require.GreaterOrEqual(t, attempt.StoreTime()-began, millis)
		retries++
	}
	sendBack := func(level int) *transport.Command {
		return with(sendBackRequest(attempt.LogOffset()), fields{"delayLevel": level, "maxReconsumeTimes": 9})
	}
	c.must(putGroupRequest(delaysOf(50, 100, time.Hour.Milliseconds())))
	comesBackAfter(50, sendBack(0))
	comesBackAfter(100, sendBack(0))
	comesBackAfter(1, sendBack(1))
	comesBackAfter(100, with(sendRequest("%RETRY%g", "in place of a send-back", record.PropDelayLevel, "4"), fields{"j": 2}))
	c.must(putGroupRequest(growingDelay(fields{"initial": 10, "multiplier": 4})))
	comesBackAfter(160, sendBack(0))
}
