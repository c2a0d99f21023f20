package record

// Names of the properties in which raftmq, unlike RocketMQ, says something about a message.
const (
	// PropDeadLetterReason says why the broker, and not a consumer, made it a dead letter.
	PropDeadLetterReason = "DLQ_REASON"
)
