package record

// Names of the properties in which raftmq, unlike RocketMQ, says something about a message.
const (
	// PropDeadLetterReason says why the broker, and not a consumer, made it a dead letter.
	PropDeadLetterReason = "DLQ_REASON"
	// PropState is added by a lookup to a message that is in no queue, and says why.
	PropState = "RAFTMQ_STATE"
	// PropOwnUniqueKey keeps the unique key of a message that a lookup returns under its offset id.
	PropOwnUniqueKey = "RAFTMQ_UNIQ_KEY"
)
