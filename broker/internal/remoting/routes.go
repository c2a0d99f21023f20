package remoting

import (
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// topicRoute names one address for each group. Listing the other nodes as slaves would gain nothing,
// since clients never turn to one after an error, and would slow heartbeats when one is down.
func topicRoute(c *call) (*transport.Command, error) {
	// Java's consumers ask for a missing route at each rebalance, and its tools judge by the route whether a group exists.
	brokers, err := c.Route(c.text("topic"), c.Language != transport.LanguageJava)
	var body protocol.Route
	for _, b := range brokers {
		body.Brokers = append(body.Brokers, c.brokerData(b.Name, b.Addresses[:1]))
		body.Queues = append(body.Queues, protocol.QueueData{
			Broker: b.Name, Perm: b.Topic.Perm, SysFlag: b.Topic.SysFlag, ReadQueues: b.Topic.ReadQueues, WriteQueues: b.Topic.WriteQueues,
		})
	}
	return withJSON(body, err)
}

func (c *call) brokerData(name string, addresses []string) protocol.BrokerData {
	data := protocol.BrokerData{Name: name, Cluster: c.ClusterName(), Addresses: map[int]string{}}
	for id, address := range addresses {
		data.Addresses[protocol.MasterID+id] = address
	}
	return data
}

func clusterInfo(c *call) (*transport.Command, error) {
	brokers, err := c.Brokers()
	info := protocol.ClusterInfo{Brokers: map[string]protocol.BrokerData{}, Clusters: map[string][]string{}}
	for _, b := range brokers {
		info.Brokers[b.Name] = c.brokerData(b.Name, b.Addresses)
		info.Clusters[c.ClusterName()] = append(info.Clusters[c.ClusterName()], b.Name)
	}
	return withJSON(info, err)
}

// openTopicList is topicList for whoever may look up routes while those are open.
func openTopicList(c *call) {
	if err := c.MayListTopics(); err != nil {
		c.answer(nil, err)
		return
	}
	c.report(func() (*transport.Command, error) { return topicList(c, nil) })
}

func topicList(c *call, _ *admin.Admin) (*transport.Command, error) {
	if cluster := c.Fields.Get("cluster"); cluster != "" && cluster != c.ClusterName() {
		return withJSON(protocol.TopicList{Topics: []string{}})
	}
	return withTopics(c.TopicNames(func(fsm.Topic, bool) bool { return true }))
}

// systemTopics leaves retry and dead-letter topics out, as RocketMQ does.
func systemTopics(c *call, _ *admin.Admin) (*transport.Command, error) {
	return withTopics(c.TopicNames(func(topic fsm.Topic, system bool) bool {
		_, owned := core.OwningGroup(topic.Name)
		return system && !owned
	}))
}

// The bits of a topic's sysFlag. They decide only which lists it is in.
const (
	unitFlag           = 1
	unitSubscribedFlag = 2
)

func flaggedTopics(mask, flags int32) adminHandler {
	return func(c *call, _ *admin.Admin) (*transport.Command, error) {
		return withTopics(c.TopicNames(func(topic fsm.Topic, _ bool) bool { return topic.SysFlag&mask == flags }))
	}
}

func withTopics(names []string, err error) (*transport.Command, error) {
	return withJSON(protocol.TopicList{Topics: names}, err)
}
