package grpc

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/broker/internal/service"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

const (
	// maxRoutedQueues is how many of a group's queues a route lists. Clients use them only to choose a node.
	maxRoutedQueues = 16
	// pinSeparator adds its member's address to a broker name in an assignment, since Node.js goes on using a
	// queue's old address for as long as its name stays.
	pinSeparator = "@"
	// maxAccessPointBytes bounds how much of the request a route repeats with each queue.
	maxAccessPointBytes = 1024
)

// messageTypes has only those that every client knows.
var messageTypes = []pb.MessageType{pb.MessageType_NORMAL, pb.MessageType_FIFO, pb.MessageType_DELAY, pb.MessageType_TRANSACTION}

func queryRoute(c *call, request *pb.QueryRouteRequest, answer *pb.QueryRouteResponse) error {
	places, err := c.locate(request.Topic, request.Endpoints)
	for _, place := range places {
		for id := range min(place.Topic.Queues(), maxRoutedQueues) {
			if queue := place.queue(id); queue.Permission != pb.Permission_NONE {
				answer.MessageQueues = append(answer.MessageQueues, queue)
			}
		}
	}
	if err == nil && len(answer.MessageQueues) == 0 {
		return core.Forbidden.Errorf("topic %q is neither readable nor writable; change its perm", request.Topic.GetName())
	}
	return err
}

// queryAssignment has every member poll everything. An ordered one polls each queue apart, so that a
// message which keeps failing holds up no other queue.
func queryAssignment(c *call, request *pb.QueryAssignmentRequest, answer *pb.QueryAssignmentResponse) error {
	name, topic := request.GetGroup().GetName(), request.GetTopic().GetName()
	if err := cmp.Or(checkGroup(name), checkTopic(topic), c.MayConsume(name, topic)); err != nil {
		return err
	}
	places, err := c.locate(request.Topic, request.Endpoints)
	if err != nil {
		return err
	}
	consumerGroup, _, err := c.ConsumerGroup(name)
	if err != nil {
		return err
	}
	for _, place := range places {
		if place.pinned {
			place.broker.Name += pinSeparator + addressOf(place.broker.Endpoints.Addresses[0]).String()
		}
		first, end := int32(core.AnyQueue), int32(0)
		if consumerGroup.Orderly && place.Topic.ReadQueues <= pop.MaxOrderedAssignments {
			first, end = 0, place.Topic.ReadQueues
		}
		for id := first; id < end && place.Topic.Perm&protocol.PermRead != 0 && place.Topic.ReadQueues > 0; id++ {
			answer.Assignments = append(answer.Assignments, &pb.Assignment{MessageQueue: place.queue(id)})
		}
	}
	if len(answer.Assignments) == 0 {
		return core.Forbidden.Errorf("topic %q is not readable; add 4 to its perm", topic)
	}
	return nil
}

// place is a topic in one group, as a client reaches it.
type place struct {
	service.Place
	topic  *pb.Resource
	broker *pb.Broker
	// pinned says that the client was given one member for it, and cannot move.
	pinned bool
}

func (c *call) locate(topic *pb.Resource, accessPoint *pb.Endpoints) (places []place, _ error) {
	if err := checkTopic(topic.GetName()); err != nil {
		return nil, err
	}
	found, err := c.Locate(topic.GetName())
	if len(accessPoint.GetAddresses()) == 0 {
		accessPoint = endpoints(c.client.session.Local)
	}
	members, takesOne := c.GRPCMembers(), c.client.takesOneAddress()
	for _, p := range found {
		chosen := chooseEndpoints(accessPoint, members, takesOne, p.Group.Index())
		size := len(topic.GetResourceNamespace())
		if chosen == accessPoint {
			size += proto.Size(accessPoint)
		}
		if size > maxAccessPointBytes {
			return nil, refusal(pb.Code_ILLEGAL_ACCESS_POINT, "the endpoints and the namespace take %d bytes; give at most %d", size, maxAccessPointBytes)
		}
		places = append(places, place{p, topic, &pb.Broker{Name: p.Group.Name(), Endpoints: chosen}, takesOne && chosen != accessPoint})
	}
	return places, err
}

// takesOneAddress is true of the clients that cannot use a list. Python can, but checks a certificate against the whole list as one name.
func (c *client) takesOneAddress() bool {
	return c.language == nodeJS || c.language == dotNet || c.language == python && transport.IsTLS(c.conn.Conn)
}

// queue gives every queue of a group one permission, since the node picks among those that have it.
func (p *place) queue(id int32) *pb.MessageQueue {
	permission := pb.Permission_NONE
	switch reads, writes := p.Topic.Perm&protocol.PermRead != 0 && p.Topic.ReadQueues > 0, p.Topic.Perm&protocol.PermWrite != 0 && p.Topic.WriteQueues > 0; {
	case reads && writes:
		permission = pb.Permission_READ_WRITE
	case reads:
		permission = pb.Permission_READ
	case writes:
		permission = pb.Permission_WRITE
	}
	return &pb.MessageQueue{Topic: p.topic, Id: id, Permission: permission, Broker: p.broker, AcceptMessageTypes: messageTypes}
}

// chooseEndpoints returns where a client is to reach a group. One that has named members gets them all,
// also those that are down, since it moves among them by itself and starts afresh if the list changes. A
// client that takes one address gets a live one. Any other access point, such as a DNS name or a
// balancer, is the only way that is known to work, and is repeated.
func chooseEndpoints(accessPoint *pb.Endpoints, members []route.Member, takesOne bool, group int) *pb.Endpoints {
	var all, usable []netip.AddrPort
	for _, member := range members {
		address, err := netip.ParseAddrPort(member.Address)
		if err != nil || len(all) > 0 && address.Addr().Is4() != all[0].Addr().Is4() { // clients take no list of names, or of both families
			return accessPoint
		}
		if all = append(all, address); !member.Draining && (member.Alive || !takesOne) && !slices.Contains(usable, address) {
			usable = append(usable, address)
		}
	}
	// A client that takes one address may check a certificate for the name localhost.
	foreign := func(a *pb.Address) bool {
		return !slices.Contains(all, addressOf(a)) || takesOne && a.Host == "localhost"
	}
	switch {
	case len(usable) == 0 || slices.ContainsFunc(accessPoint.Addresses, foreign):
		return accessPoint
	case !takesOne:
		return endpoints(usable...)
	case slices.Contains(usable, all[group%len(all)]): // so that one node's absence moves no other group
		return endpoints(all[group%len(all)])
	}
	return endpoints(usable[group%len(usable)])
}

func addressOf(address *pb.Address) netip.AddrPort {
	ip, _ := netip.ParseAddr(address.GetHost())
	if address.GetHost() == "localhost" {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrPortFrom(ip, uint16(address.GetPort()))
}

func endpoints(addresses ...netip.AddrPort) *pb.Endpoints {
	list := &pb.Endpoints{Scheme: pb.AddressScheme_IPv6}
	if addresses[0].Addr().Is4() {
		list.Scheme = pb.AddressScheme_IPv4
	}
	for _, address := range addresses {
		list.Addresses = append(list.Addresses, &pb.Address{Host: address.Addr().String(), Port: int32(address.Port())})
	}
	return list
}
