package remoting

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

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

func bodyOf(t fsm.Topic) topicBody {
	return topicBody{t.Name, t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, t.Ordered, singleTag, admin.Attributes(t)}
}

// apply replaces a topic's settings, and changes those attributes that it names.
func (t topicBody) apply(topic *fsm.Topic) error {
	if t.FilterType != "" && t.FilterType != singleTag {
		return core.Invalid.Errorf("topicFilterType is %.40q, and a message has one tag; give %s", t.FilterType, singleTag)
	}
	topic.ReadQueues, topic.WriteQueues, topic.Perm, topic.SysFlag, topic.Ordered = t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, t.Ordered
	return admin.SetAttributes(topic, t.Attributes)
}

func putTopic(c *call, a *admin.Admin) (*transport.Command, error) {
	body := topicBody{
		Name: c.text("topic"), ReadQueues: c.int32("readQueueNums"), WriteQueues: c.int32("writeQueueNums"),
		Perm: c.int32("perm"), SysFlag: c.int32Or("topicSysFlag", 0), Ordered: c.isSet("order"), FilterType: c.Fields.Get("topicFilterType"),
	}
	var err error
	body.Attributes, err = admin.ParseAttributeChanges(c.Fields.Get("attributes"))
	if err = cmp.Or(c.Malformed, err); err != nil {
		return nil, err
	}
	remark, err := a.PutTopicHere(admin.Edit[fsm.Topic]{Name: body.Name, Apply: body.apply})
	return &transport.Command{Remark: remark}, err
}

func putTopics(c *call, a *admin.Admin) (*transport.Command, error) {
	var body struct {
		Topics []topicBody `json:"topicConfigList"`
	}
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	var edits []admin.Edit[fsm.Topic]
	for _, topic := range body.Topics {
		edits, c.subject = append(edits, admin.Edit[fsm.Topic]{Name: topic.Name, Apply: topic.apply}), append(c.subject, topic.Name)
	}
	remarks, err := a.PutTopicsHere(edits)
	return &transport.Command{Remark: fmt.Sprintf("%.1000s", strings.Join(remarks, ". "))}, err
}

func topicConfig(c *call) (*transport.Command, error) {
	topic, err := c.Topic(c.text("topic"))
	return withJSON(bodyOf(topic), err)
}

func topicConfigs(c *call, a *admin.Admin) (*transport.Command, error) {
	all, err := a.TopicsHere()
	if err != nil {
		return nil, err
	}
	name := func(t fsm.Topic) string { return t.Name }
	return withPage(c, pageFields{"topicSeq", "maxTopicNum", "totalTopicNum"}, all, name, func(page []fsm.Topic) map[string]any {
		topics := map[string]topicBody{}
		for _, topic := range page {
			topics[topic.Name] = bodyOf(topic)
		}
		return map[string]any{"topicConfigTable": topics}
	})
}

func deleteTopic(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("topic")
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.DeleteTopicHere(name)
}

// deleteTopicEverywhere removes a topic's route, which here is the topic itself.
func deleteTopicEverywhere(c *call, a *admin.Admin) (*transport.Command, error) {
	name := c.text("topic")
	if cluster, own := c.Fields.Get("clusterName"), c.ClusterName(); cluster != "" && cluster != own {
		c.reject("this cluster is %q, not %.127q", own, cluster)
	}
	if c.Malformed != nil {
		return nil, c.Malformed
	}
	return nil, a.DeleteTopicEverywhere(name)
}

func topicStats(c *call) (*transport.Command, error) {
	name := c.text("topic")
	queues, rate, err := c.TopicStatus(name)
	rows := make([]protocol.QueueRow[protocol.QueueStats], len(queues))
	for id, queue := range queues {
		rows[id].Queue, rows[id].Value = c.queue(name, int32(id)), queue
	}
	body, unencoded := tableWithRate("topicPutTps", rate, rows)
	return &transport.Command{Body: body}, cmp.Or(err, unencoded)
}
