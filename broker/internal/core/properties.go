package core

import (
	"fmt"

	"github.com/raftmq/raftmq/internal/record"
)

// A message gains properties when it is retried, first from the broker and then from a consumer
// that sends it again. Each limit leaves room for the next step, up to record.MaxPropertiesBytes.
const (
	// MaxPropertiesBytes bounds a message as its producer sends it, with UNIQ_KEY, CLUSTER and MSG_REGION.
	MaxPropertiesBytes = 31_000
	// maxResentPropertiesBytes bounds it with all of gainedProperties, which take about 850 bytes.
	maxResentPropertiesBytes = 32_000
)

// gainedProperties are those that brokers and consumers add to a message.
var gainedProperties = []string{
	record.PropRetryTopic, record.PropOriginMessageID, record.PropReconsumeTime, record.PropMaxReconsumeTimes,
	record.PropDelayLevel, record.PropTimerOutMs, record.PropRealTopic, record.PropRealQueueID, record.PropTransactionCheckTimes,
	record.PropWait, "MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "POP_CK", "1ST_POP_TIME",
}

func checkProperties(m *record.Message) error {
	size := len(m.Properties)
	if size > MaxPropertiesBytes && size <= maxResentPropertiesBytes && IsRetryTopic(m.Topic) {
		size = len(m.Properties.Without(gainedProperties...))
	}
	if size > MaxPropertiesBytes {
		return fmt.Errorf("the properties take %d bytes with the broker's own; send at most %d, and put the rest in the body",
			size, MaxPropertiesBytes)
	}
	return m.Properties.Check()
}
