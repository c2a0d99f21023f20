package e2e

import (
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/e2e/internal/goclient"
)

func init() { features["SQL"] = brokerAppliesSQLFilter }

// The client's pulls claim a tag filter, so the broker has to go by the heartbeat.
func brokerAppliesSQLFilter(s *scenario) {
	c := s.consume(goclient.Subscription{SQL: "amount BETWEEN 10 AND 19.5 AND region IN ('eu', 'us')"})
	send := func(round, amount, region string) []string {
		bodies := s.oneEach(round + "-" + amount + "-" + region)
		s.sendWith(s.producer, bodies, func(m *primitive.Message) {
			m.WithProperty("amount", amount)
			m.WithProperty("region", region)
		})
		return bodies
	}
	var matching []string
	sendRound := func(round string) {
		send(round, "9", "eu")
		send(round, "15", "asia")
		send(round, "many", "us")
		matching = append(matching, send(round, "19", "us")...)
		c.Await(matching...)
	}
	sendRound("before")
	s.failover(func() {})
	sendRound("after")
	require.ElementsMatch(s, matching, c.Bodies())
}
