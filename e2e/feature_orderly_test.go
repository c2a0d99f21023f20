package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
	"github.com/raftmq/raftmq/e2e/internal/harness"
	"github.com/raftmq/raftmq/internal/protocol"
)

func init() { features["Orderly"] = queuesStayLockedAndOrdered }

func queuesStayLockedAndOrdered(s *scenario) {
	var mu sync.Mutex
	done := map[string][]string{} // by queue
	c := s.consume(goclient.Subscription{Handle: func(_ context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
		body := string(m.Body)
		if strings.HasPrefix(body, "step02") && m.ReconsumeTimes == 0 {
			return consumer.SuspendCurrentQueueAMoment
		}
		mu.Lock()
		defer mu.Unlock()
		if queue := m.Queue.String(); !slices.Contains(done[queue], body) {
			done[queue] = append(done[queue], body)
		}
		return consumer.ConsumeSuccess
	}}, consumer.WithConsumerOrder(true), consumer.WithRebalanceLockInterval(2*time.Second))

	var sent []string
	sendSteps := func(from, to int) {
		for step := from; step < to; step++ {
			bodies := s.oneEach(fmt.Sprintf("step%02d", step))
			s.send(bodies)
			sent = append(sent, bodies...)
		}
	}
	sendSteps(0, 10)
	c.Await(sent...)
	s.failover(func() { sendSteps(10, 12) })
	require.Empty(s, lockAs(s, "intruder"), "the locks did not stay with their holder")
	sendSteps(12, 20)
	c.Await(sent...)

	mu.Lock()
	defer mu.Unlock()
	require.Len(s, done, len(s.queues))
	for _, steps := range done {
		require.IsIncreasing(s, steps)
	}
}

// lockAs asks for the locks of the first group's queues, and returns those granted.
func lockAs(s *scenario, client string) []protocol.Queue {
	group := s.queues[0].BrokerName
	body, err := json.Marshal(map[string]any{
		"consumerGroup": s.topic, "clientId": client,
		"mqSet": []protocol.Queue{{Broker: group, ID: 0, Topic: s.topic}, {Broker: group, ID: 1, Topic: s.topic}},
	})
	require.NoError(s, err)
	response := s.cluster.Live()[0].Broker(0).Do(harness.Request(protocol.LockQueues, nil, body))
	var answer map[string][]protocol.Queue
	require.NoError(s, json.Unmarshal(response.Body, &answer))
	require.Contains(s, answer, "lockOKMQSet")
	return answer["lockOKMQSet"]
}
