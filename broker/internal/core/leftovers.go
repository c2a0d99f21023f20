package core

import "github.com/raftmq/raftmq/internal/record"

// A consumer that sends a message on sends all its properties with it. Those that must not act twice
// are dropped where they are spent: a delay when it ends, a check immunity at the verdict. The rest
// are needed by the consumer, and are dropped here.
var (
	deliveryProperties    = []string{record.PropTimerOutMs, record.PropPopReceipt, record.PropFirstPopTime}
	transactionProperties = []string{
		record.PropTransaction, record.PropProducerGroup, record.PropTransactionID, record.PropTransactionCheckTimes,
	}
)

// dropLeftovers makes a message that was delivered before a new one. Only such a message has a CLUSTER.
func (s *Send) dropLeftovers() {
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
