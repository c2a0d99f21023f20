package e2e

import (
	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
)

func init() { features["Namespace"] = namespacesStayApart }

func namespacesStayApart(s *scenario) {
	producers, consumers := map[string]rocketmq.Producer{}, map[string]*goclient.Consumer{}
	for _, namespace := range []string{"red", "blue"} {
		s.cluster.CreateTopic(namespace+"%"+s.topic, 2)
		producers[namespace] = goclient.Producer(s, s.cluster.NameServers(), producerOptions(producer.WithNamespace(namespace))...)
		consumers[namespace] = s.consume(goclient.Subscription{}, consumer.WithNamespace(namespace))
	}
	sent := map[string][]string{}
	sendRound := func(round string) {
		for namespace, p := range producers {
			bodies := s.oneEach(namespace + "-" + round)
			s.sendWith(p, bodies, nil)
			sent[namespace] = append(sent[namespace], bodies...)
		}
		for namespace, c := range consumers {
			c.Await(sent[namespace]...)
			require.ElementsMatch(s, sent[namespace], c.Bodies())
		}
	}
	sendRound("before")
	s.failover(func() {})
	sendRound("after")
	require.Empty(s, s.read(s.topic))
}
