package harness

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/internal/record"
)

// CreateTopic creates a topic with that many queues in each group, and waits
// until every live node's route shows them.
func (c *Cluster) CreateTopic(topic string, queues int) {
	c.t.Helper()
	groups := c.Groups()
	for group := range groups {
		c.Leader(group).Broker(group).PutTopic(topic, queues)
	}
	for _, n := range c.Live() {
		Eventually(c.t, n.Name+"'s route", func() error {
			if route, _ := n.NameServer().Route(topic); len(route.Queues) != len(groups) {
				return fmt.Errorf("it has %+v", route)
			}
			return nil
		})
	}
}

// Queues maps each queue of a topic to its records, in order.
type Queues map[protocol.Queue][]record.Record

// Bodies returns the bodies of all records, sorted.
func (q Queues) Bodies() (bodies []string) {
	for _, records := range q {
		bodies = append(bodies, Bodies(records)...)
	}
	slices.Sort(bodies)
	return bodies
}

// ReadTopic reads every queue of a topic from this node's replicas, as ReadQueue does.
func (n *Node) ReadTopic(topic string) Queues {
	n.t.Helper()
	route, ok := n.NameServer().Route(topic)
	require.True(n.t, ok, "%s has no route for %s", n.Name, topic)
	groups := n.cluster.Groups()
	queues := Queues{}
	for _, data := range route.Queues {
		broker := n.Broker(slices.Index(groups, data.Broker))
		for id := range data.ReadQueues {
			queues[protocol.Queue{Broker: data.Broker, ID: id, Topic: topic}] = broker.ReadQueue(topic, int(id))
		}
	}
	return queues
}
