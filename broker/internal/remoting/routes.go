package remoting

import (
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

func serveRoutes(b *Server) {
	b.nameServerRequests.add(protocol.GetRoute, unlessOpen(anyUser), b.route)
	b.nameServerRequests.add(protocol.GetClusterInfo, anyUser, b.clusterInfo)
	b.nameServerRequests.report(protocol.GetTopicList, unlessOpen(adminRead), b.topicList)
	b.nameServerRequests.report(protocol.GetTopicsOfCluster, adminRead, b.topicList)
	b.nameServerRequests.report(protocol.GetSystemTopics, adminRead, b.systemTopics)
	b.brokerRequests.report(protocol.GetBrokerSystemTopics, adminRead, b.systemTopics)
	b.nameServerRequests.report(protocol.GetUnitTopics, adminRead, b.flaggedTopics(unitFlag, unitFlag))
	b.nameServerRequests.report(protocol.GetUnitSubscribedTopics, adminRead, b.flaggedTopics(unitSubscribedFlag, unitSubscribedFlag))
	b.nameServerRequests.report(protocol.GetUnitSubscribedOnly, adminRead, b.flaggedTopics(unitFlag|unitSubscribedFlag, unitSubscribedFlag))
	b.nameServerRequests.refuse("a broker name is served by every node, so none needs closing; use `raftmq node drain`, or `raftmq topic update --writable=false`",
		protocol.WipeWritePerm, protocol.AddWritePerm)
	b.nameServerRequests.add(protocol.ClusterStatus, adminRead, func(c *call) (*transport.Command, error) {
		return withJSON(b.Core.Status(c.ctx))
	})
}

// route names one address for each group. Listing the other nodes as slaves would gain nothing,
// since clients never turn to one after an error, and would slow heartbeats when one is down.
func (b *Server) route(c *call) (*transport.Command, error) {
	name := c.text("topic")
	if c.invalid != nil {
		return nil, c.invalid
	}
	// Java's consumers ask for a missing route at each rebalance, and its tools judge by the route whether a group exists.
	places, err := b.Core.Route(c.ctx, name, c.Language != transport.LanguageJava)
	if err != nil {
		return nil, err
	}
	var route protocol.Route
	for _, place := range places {
		g, topic := place.Group, place.Topic
		route.Brokers = append(route.Brokers, b.brokerData(g, b.Routes.Addresses(g, c.listener)[:1]))
		route.Queues = append(route.Queues, protocol.QueueData{
			Broker: g.Name(), Perm: topic.Perm, SysFlag: topic.SysFlag, ReadQueues: topic.ReadQueues, WriteQueues: topic.WriteQueues,
		})
	}
	return withJSON(route)
}

func (b *Server) brokerData(g *core.Group, addresses []string) protocol.BrokerData {
	data := protocol.BrokerData{Name: g.Name(), Cluster: b.Core.Metadata.Roster().ClusterName, Addresses: map[int]string{}}
	for id, address := range addresses {
		data.Addresses[protocol.MasterID+id] = address
	}
	return data
}

func (b *Server) clusterInfo(c *call) (*transport.Command, error) {
	name := b.Core.Metadata.Roster().ClusterName
	info := protocol.ClusterInfo{Brokers: map[string]protocol.BrokerData{}, Clusters: map[string][]string{}}
	for _, g := range b.Core.Groups() {
		info.Brokers[g.Name()] = b.brokerData(g, b.Routes.Addresses(g, c.listener))
		info.Clusters[name] = append(info.Clusters[name], g.Name())
	}
	return withJSON(info)
}

func (b *Server) topicList(c *call) (*transport.Command, error) {
	if cluster := c.Fields.Get("cluster"); cluster != "" && cluster != b.Core.Metadata.Roster().ClusterName {
		return withJSON(protocol.TopicList{Topics: []string{}})
	}
	return b.listTopics(c, func(*core.Group, fsm.Topic) bool { return true })
}

// systemTopics leaves retry and dead-letter topics out, as RocketMQ does.
func (b *Server) systemTopics(c *call) (*transport.Command, error) {
	return b.listTopics(c, func(g *core.Group, topic fsm.Topic) bool {
		_, owned := core.OwningGroup(topic.Name)
		return !owned && g.IsSystemTopic(topic.Name)
	})
}

// The bits of a topic's sysFlag. They decide only which lists it is in.
const (
	unitFlag           = 1
	unitSubscribedFlag = 2
)

func (b *Server) flaggedTopics(mask, flags int32) func(*call) (*transport.Command, error) {
	return func(c *call) (*transport.Command, error) {
		return b.listTopics(c, func(_ *core.Group, topic fsm.Topic) bool { return topic.SysFlag&mask == flags })
	}
}

func (b *Server) listTopics(c *call, wanted func(*core.Group, fsm.Topic) bool) (*transport.Command, error) {
	if err := b.Core.RefreshAll(c.ctx); err != nil {
		return nil, err
	}
	names := []string{}
	if template, ok := b.Core.Template(); ok && wanted(b.Core.Groups()[0], template) {
		names = append(names, template.Name)
	}
	for _, g := range b.Core.Groups() {
		for _, topic := range g.Tables().Topics() {
			if wanted(g, topic) {
				names = append(names, topic.Name)
			}
		}
	}
	slices.Sort(names)
	return withJSON(protocol.TopicList{Topics: slices.Compact(names)})
}
