package e2e

import (
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["Idempotent"] = repeatedSendsAreStoredOnce }

func repeatedSendsAreStoredOnce(s *scenario) {
	for group := range s.cluster.Groups() {
		s.cluster.Nodes[0].Broker(group).Do(harness.Request(protocol.PutTopic, harness.Fields{
			"topic": s.topic, "readQueueNums": 2, "writeQueueNums": 2, "perm": 6, "attributes": "+dedup.window=10m",
		}, nil))
	}
	bodies := s.oneEach("once")
	sendAll := func() {
		s.sendWith(s.producer, bodies, func(m *primitive.Message) {
			m.WithProperty(primitive.PropertyUniqueClientMessageIdKeyIndex, string(m.Body))
		})
	}
	sendAll()
	sendAll()
	s.failover(func() {})
	sendAll()
	require.Equal(s, bodies, s.read(s.topic))
}
