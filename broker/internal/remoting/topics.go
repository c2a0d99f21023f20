package remoting

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveTopics(b *Server) {
	b.brokerRequests.add(protocol.PutTopic, adminChange, putTopic)
	b.brokerRequests.add(protocol.DeleteTopic, adminChange, deleteTopic)
	b.brokerRequests.add(protocol.GetTopicConfig, usesTopic, topicConfig)
	b.brokerRequests.add(protocol.GetTopicStats, usesTopic, topicStats)
	b.brokerRequests.add(protocol.PutTopics, adminChange, putTopics)
	b.brokerRequests.report(protocol.GetTopicConfigs, adminRead, topicConfigs)
	b.brokerRequests.add(protocol.QueryConsumeQueue, adminRead, consumeQueue)
	b.nameServerRequests.add(protocol.DeleteTopicInNameServer, adminChange, b.deleteTopicEverywhere)
}

// putTopic acts on the group that it was sent to, as on one RocketMQ broker.
func putTopic(c *call) (*transport.Command, error) {
	body := topicBody{
		Name: c.text("topic"), ReadQueues: c.int32("readQueueNums"), WriteQueues: c.int32("writeQueueNums"),
		Perm: c.int32("perm"), SysFlag: c.int32Or("topicSysFlag", 0), Ordered: c.isSet("order"), FilterType: c.Fields.Get("topicFilterType"),
	}
	var err error
	body.Attributes, err = parseAttributeChanges(c.Fields.Get("attributes"))
	if err = cmp.Or(c.invalid, err); err != nil {
		return nil, err
	}
	remark, err := body.put(c)
	return &transport.Command{Remark: remark}, err
}

// apply replaces a topic's settings, and changes those attributes that it names.
func (t topicBody) apply(topic *fsm.Topic) error {
	if t.FilterType != "" && t.FilterType != singleTag {
		return core.Invalid.Errorf("topicFilterType is %.40q, and a message has one tag; give %s", t.FilterType, singleTag)
	}
	topic.ReadQueues, topic.WriteQueues, topic.Perm, topic.SysFlag, topic.Ordered = t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, t.Ordered
	return setAttributes(topic, t.Attributes)
}

// put returns a remark if the topic is left with more readable queues than were asked for.
func (t topicBody) put(c *call) (remark string, _ error) {
	err := c.group.PutTopic(c.ctx, t.Name, t.apply)
	stored, _ := c.group.Tables().Topic(t.Name)
	if err != nil || stored.ReadQueues <= t.ReadQueues {
		return "", err
	}
	then := "they go when those have expired"
	if stored.Draining == 0 {
		then = "repeat the request when those have expired"
	}
	remark = fmt.Sprintf("topic %q keeps %d read queues on %s in place of %d, because the others hold messages; %s",
		t.Name, stored.ReadQueues, c.group.Name(), t.ReadQueues, then)
	c.broker.Core.Logger.Warn("removed queues stay readable", "reason", remark)
	return remark, nil
}

// putTopics checks every topic before it changes any.
func putTopics(c *call) (*transport.Command, error) {
	var body struct {
		Topics []topicBody `json:"topicConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	for _, topic := range body.Topics {
		trial := fsm.Topic{Name: topic.Name}
		if err := topic.apply(&trial); err != nil {
			return nil, fmt.Errorf("topic %.127q: %w", topic.Name, err)
		}
		if err := core.CheckTopic(trial); err != nil {
			return nil, err
		}
	}
	var remarks []string
	for _, topic := range body.Topics {
		c.subject = append(c.subject, topic.Name)
		if remark, err := topic.put(c); err != nil {
			return nil, err
		} else if remark != "" {
			remarks = append(remarks, remark)
		}
	}
	return &transport.Command{Remark: fmt.Sprintf("%.1000s", strings.Join(remarks, ". "))}, nil
}

const singleTag = "SINGLE_TAG"

// topicBody is RocketMQ's TopicConfig.
type topicBody struct {
	Name        string            `json:"topicName"`
	ReadQueues  int32             `json:"readQueueNums"`
	WriteQueues int32             `json:"writeQueueNums"`
	Perm        int32             `json:"perm"`
	SysFlag     int32             `json:"topicSysFlag"`
	Ordered     bool              `json:"order"`
	FilterType  string            `json:"topicFilterType"`
	Attributes  map[string]string `json:"attributes"`
}

func topicConfig(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	if template, ok := c.broker.Core.Template(); ok && name == template.Name {
		return withJSON(bodyOf(template))
	}
	t, err := c.group.CurrentTopic(c.ctx, name)
	if err != nil {
		return nil, err
	}
	return withJSON(bodyOf(t))
}

func bodyOf(t fsm.Topic) topicBody {
	return topicBody{t.Name, t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, t.Ordered, singleTag, attributesOf(t)}
}

var topicListing = listing[fsm.Topic, *fsm.Topic]{
	skipField: "topicSeq", limitField: "maxTopicNum", totalField: "totalTopicNum",
	name: func(t fsm.Topic) string { return t.Name },
	body: func(page []fsm.Topic) map[string]any {
		topics := map[string]topicBody{}
		for _, topic := range page {
			topics[topic.Name] = bodyOf(topic)
		}
		return map[string]any{"topicConfigTable": topics}
	},
}

func topicConfigs(c *call) (*transport.Command, error) {
	if err := c.group.Refresh(c.ctx); err != nil {
		return nil, err
	}
	return topicListing.answer(c, c.group.Tables().Topics())
}

func deleteTopic(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, c.group.DeleteTopic(name)
}

// deleteTopicEverywhere removes a topic's route, which here is the topic itself.
func (b *Server) deleteTopicEverywhere(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if cluster, own := c.Fields.Get("clusterName"), b.Core.Metadata.Roster().ClusterName; cluster != "" && cluster != own {
		c.reject("this cluster is %q, not %.127q", own, cluster)
	}
	if c.invalid != nil {
		return nil, c.invalid
	}
	return nil, b.Core.EachGroup(func(g *core.Group) error { return g.DeleteTopic(name) })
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
	rate := c.broker.Stats.Rise(c.group, stats.Key{Figure: stats.Stored, Topic: name}, stats.Minute).PerSecond
	body, err := tableWithRate("topicPutTps", rate, rows)
	return &transport.Command{Body: body}, err
}
