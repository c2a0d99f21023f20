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
	record.PropWait, "MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", record.PropPopReceipt, record.PropFirstPopTime,
	record.PropDedupPasses,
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

// innerBatchFlags are the sysFlag bits of a batch that is stored as one message.
const innerBatchFlags = 0xC0

// checkServed refuses a message that asks for a feature of RocketMQ that raftmq lacks.
func checkServed(m *record.Message) error {
	if m.SysFlag&innerBatchFlags != 0 {
		return IllegalMessage.Errorf("sysFlag %#x marks an inner batch, and no topic is a BatchCQ; send an ordinary batch", m.SysFlag)
	}
	for name, value := range m.Properties.All() {
		var instead string
		switch name {
		case "TIMER_DEL_UNIQKEY":
			instead = "recall the timed message with the handle that its send returned"
		case "_SYS_MSG_PRIORITY_":
			instead = "give each priority a topic of its own"
		case "__LITE_TOPIC", "INNER_MULTI_DISPATCH":
			instead = "use a tag, or an ordinary topic"
		case "INNER_NUM":
			instead = "send an ordinary batch"
		}
		if instead != "" && value != "" {
			return IllegalMessage.Errorf("property %s asks for a feature that raftmq lacks; %s", name, instead)
		}
	}
	return nil
}

// A consumer that sends a message on sends all its properties with it. Those that must not act twice
// are dropped where they are spent: a delay when it ends, a check immunity at the verdict. The rest
// are needed by the consumer, and are dropped here.
var (
	deliveryProperties    = []string{record.PropTimerOutMs, record.PropPopReceipt, record.PropFirstPopTime}
	transactionProperties = []string{
		record.PropTransaction, record.PropProducerGroup, record.PropTransactionID, record.PropTransactionCheckTimes,
	}
)

// dropStaleProperties makes a message that was delivered before a new one. Only such a message has a CLUSTER.
func (s *Send) dropStaleProperties() {
	s.Properties = s.Properties.Without(deliveryProperties...)
	if s.Properties.Get(record.PropCluster) == "" {
		return
	}
	s.Properties = s.Properties.Without(record.PropTransactionCheckTimes)
	if !s.mayBeginTransaction() {
		s.Properties = s.Properties.Without(transactionProperties...)
	}
}

// mayBeginTransaction is true unless the message's TRAN_MSG is surely an earlier producer's. One that
// begins a transaction writes its own group into PGROUP, and sends no batch.
func (s *Send) mayBeginTransaction() bool {
	return s.Batch == nil && (s.Producer == "" || s.Producer == s.Properties.Get(record.PropProducerGroup))
}
