package protocol

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHeartbeatOfTheCppClient(t *testing.T) {
	var beat HeartbeatData
	require.NoError(t, json.Unmarshal([]byte(`{"clientID":"c","consumerDataSet":[{"groupName":"g","consumeType":1,"messageModel":0,
		"consumeFromWhere":"UNKNOWN","subscriptionDataSet":[{"topic":"T","subString":"a","subVersion":"17","codeSet":[0]}]}]}`), &beat))
	consumer := beat.Consumers[0]
	require.Equal(t, "CONSUME_PASSIVELY", consumer.Type.In(ConsumeTypes))
	require.Equal(t, Broadcasting, consumer.Model.In(MessageModels))
	require.Empty(t, consumer.From.In(ConsumeFroms))
	require.Equal(t, json.Number("17"), consumer.Subscriptions[0].Version)
}

func TestOffsetTableHasObjectsAsKeys(t *testing.T) {
	body, err := OffsetTable([]QueueRow[int]{{Queue{"b", 0, "T"}, 5}, {Queue{"b", 1, "T"}, 7}})
	require.NoError(t, err)
	require.Equal(t, `{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"T"}:5,{"brokerName":"b","queueId":1,"topic":"T"}:7}}`, string(body))
}
