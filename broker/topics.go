package broker

import (
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/retention"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveRetention(b *Broker) {
	retention.Serve(b.core, retention.Limits{Age: b.config.Retention, Bytes: b.config.RetentionBytes})
}

func serveTopics(b *Broker) {
	b.brokerRequests.add(protocol.PutTopic, putTopic)
	b.brokerRequests.add(protocol.DeleteTopic, deleteTopic)
	b.brokerRequests.add(protocol.GetTopicConfig, topicConfig)
	b.brokerRequests.add(protocol.GetTopicStats, topicStats)
	b.nameServerRequests.add(protocol.DeleteTopicInNameServer, b.deleteTopicEverywhere)
}

// putTopic acts on the group that it was sent to, as on one RocketMQ broker.
func putTopic(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, c.group.PutTopic(c.ctx, name, func(topic *fsm.Topic) error {
		topic.ReadQueues, topic.WriteQueues = c.int32("readQueueNums"), c.int32("writeQueueNums")
		topic.Perm, topic.SysFlag = c.int32("perm"), c.int32Or("topicSysFlag", 0)
		if c.invalid != nil {
			return c.invalid
		}
		return setAttributes(topic, c.Fields.Get("attributes"))
	})
}

// topicBody is RocketMQ's TopicConfig.
type topicBody struct {
	Name        string            `json:"topicName"`
	ReadQueues  int32             `json:"readQueueNums"`
	WriteQueues int32             `json:"writeQueueNums"`
	Perm        int32             `json:"perm"`
	SysFlag     int32             `json:"topicSysFlag"`
	Attributes  map[string]string `json:"attributes"`
}

func topicConfig(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	t, err := c.group.CurrentTopic(c.ctx, name)
	if err != nil {
		return nil, err
	}
	return withJSON(topicBody{t.Name, t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, attributesOf(t)})
}

func deleteTopic(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, c.group.DeleteTopic(name)
}

// deleteTopicEverywhere removes a topic's route, which here is the topic itself.
func (b *Broker) deleteTopicEverywhere(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if cluster, own := c.Fields.Get("clusterName"), b.core.Node.ClusterName(); cluster != "" && cluster != own {
		c.reject("this cluster is %q, not %.127q", own, cluster)
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, b.core.EachGroup(func(g *core.Group) error { return g.DeleteTopic(name) })
}

func topicStats(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	queues, err := c.group.TopicStatus(c.ctx, name)
	if err != nil {
		return nil, err
	}
	rows := make([]protocol.QueueRow[protocol.QueueStats], len(queues))
	for id, queue := range queues {
		rows[id].Queue = protocol.Queue{Broker: c.group.Name(), ID: int32(id), Topic: name}
		rows[id].Value = protocol.QueueStats{LastUpdate: queue.LastStoreTime, MinOffset: int64(queue.Min), MaxOffset: int64(queue.Max)}
	}
	body, err := protocol.OffsetTable(rows)
	return &transport.Command{Body: body}, err
}
