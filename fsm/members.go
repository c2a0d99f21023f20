package fsm

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/internal/codec"
)

func init() {
	register[Join](40, level1)
	register[Leave](41, level1)
}

// maxRegistrations bounds the registrations of a client group.
const maxRegistrations = 500_000

// errTooManyRegistrations refuses a Join beyond maxRegistrations.
var errTooManyRegistrations = refusal(40, "the limit of 500,000 connected producers and consumers is reached")

// ClientGroup is a producer group or a consumer group. The two have separate names.
type ClientGroup struct {
	Name     string
	Producer bool
}

// Fields implements codec.Value.
func (p *ClientGroup) Fields(c *codec.Coder) {
	codec.String(c, &p.Name)
	codec.Bool(c, &p.Producer)
}

// Registration says that a client of a client group is connected to a node. A client is a member while it has a
// registration on any node. Registrations are cluster-wide, so the first group holds them.
type Registration struct {
	ClientGroup  ClientGroup
	Client, Node string
	// Twin tells apart processes that reach one node under one client id. The first is 0.
	Twin int32
}

// Fields implements codec.Value.
func (s *Registration) Fields(c *codec.Coder) {
	s.ClientGroup.Fields(c)
	codec.String(c, &s.Client)
	codec.String(c, &s.Node)
	if c.Added(level2, s.Twin != 0) {
		codec.Int(c, &s.Twin)
	}
}

func (s *Registration) place() place { return place{s.Node, s.Twin} }

// Connection describes a registered client to operators.
type Connection struct {
	Address, Language string
	Version           int32
	// User is empty without access control.
	User string
}

// Fields implements codec.Value.
func (n *Connection) Fields(c *codec.Coder) {
	codec.String(c, &n.Address)
	codec.String(c, &n.Language)
	codec.Int(c, &n.Version)
	codec.String(c, &n.User)
}

// Host returns the address without its port.
func (n *Connection) Host() string { return hostOf(n.Address) }

func hostOf(address string) string { return address[:max(strings.LastIndexByte(address, ':'), 0)] }

type memberTable struct {
	consumers, producers                         map[string]*roster
	consumerRegistrations, producerRegistrations tally
}

func (t *memberTable) Fields(c *codec.Coder) {
	codec.Map(c, &t.consumers, codec.String, codec.Pointer)
	codec.Map(c, &t.producers, codec.String, codec.Pointer)
	codec.Int(c, new(t.registrationCount()))
	if c.Decoding() {
		t.consumerRegistrations, t.producerRegistrations = tallyRegistrations(t.consumers), tallyRegistrations(t.producers)
	}
}

func tallyRegistrations(rosters map[string]*roster) (registrations tally) {
	for name, r := range rosters {
		for _, places := range r.registrations {
			registrations.add(name, len(places))
		}
	}
	return registrations
}

func (t *memberTable) registrationCount() int {
	return t.consumerRegistrations.total + t.producerRegistrations.total
}

// resource is what a client group's registrations count as.
func (p *ClientGroup) resource() Resource {
	if p.Producer {
		return producers
	}
	return consumers
}

func (t *memberTable) side(clientGroup ClientGroup) *map[string]*roster {
	if clientGroup.Producer {
		return &t.producers
	}
	return &t.consumers
}

// roster returns a client group's roster, or an empty one that is not in the table.
func (t *memberTable) roster(clientGroup ClientGroup) *roster {
	if r := (*t.side(clientGroup))[clientGroup.Name]; r != nil {
		return r
	}
	return &roster{}
}

// ConsumersChanged says that a consumer group's members or topics changed, so it must rebalance.
type ConsumersChanged struct{ Group string }

// Join registrations a client, and for a consumer records how it consumes.
type Join struct {
	Registration Registration
	Connection   Connection
	Consumption  Consumption
}

// Fields implements codec.Value.
func (j *Join) Fields(c *codec.Coder) {
	j.Registration.Fields(c)
	j.Connection.Fields(c)
	j.Consumption.Fields(c)
}

func (j *Join) apply(s *state) (codec.Value, error) {
	clientGroup := j.Registration.ClientGroup
	r := s.members.roster(clientGroup)
	places, wasMember := r.registrations[j.Registration.Client]
	o, registered := places[j.Registration.place()]
	if !registered {
		if excess := s.excess(clientGroup.resource(), clientGroup.Name, 1); excess != nil {
			return nil, excess
		}
		o = &occupant{}
	}
	before := r.summary
	if registered {
		before = o.variant.Consumption
	}
	v, err := r.variantFor(s, j.Consumption)
	if err != nil {
		return nil, err
	}
	if !registered {
		s.tally(clientGroup.resource()).add(clientGroup.Name, 1)
	}
	put(s.members.side(clientGroup), clientGroup.Name, r)
	inner(&r.registrations, j.Registration.Client)[j.Registration.place()], o.Connection = o, j.Connection
	r.subscribe(s, j, v)
	if !clientGroup.Producer && (!wasMember || !before.sameTopics(v.Consumption)) {
		s.emit(ConsumersChanged{clientGroup.Name})
	}
	return nil, nil
}

// Leave takes one registration of a client, or all of them if Registration.Node is empty, and with them what it subscribed to.
type Leave struct{ Registration Registration }

// Fields implements codec.Value.
func (l *Leave) Fields(c *codec.Coder) { l.Registration.Fields(c) }

func (l *Leave) apply(s *state) (codec.Value, error) {
	clientGroup := l.Registration.ClientGroup
	r := s.members.roster(clientGroup)
	places, wasMember := r.registrations[l.Registration.Client]
	for at, o := range places {
		if l.Registration.Node == "" || l.Registration.place() == at {
			o.use(nil)
			delete(places, at)
			s.tally(clientGroup.resource()).add(clientGroup.Name, -1)
		}
	}
	r.tidy(s)
	if !wasMember || len(places) > 0 {
		return nil, nil
	}
	if delete(r.registrations, l.Registration.Client); len(r.registrations) == 0 {
		delete(*s.members.side(clientGroup), clientGroup.Name)
	}
	if !clientGroup.Producer {
		s.emit(ConsumersChanged{clientGroup.Name})
	}
	return nil, nil
}

// Changes reports whether j would change anything on this replica.
func (v MetadataView) Changes(j *Join) bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	o := v.state.members.roster(j.Registration.ClientGroup).registrations[j.Registration.Client][j.Registration.place()]
	switch {
	case o == nil:
		return true
	case v.state.at(level2):
		return !o.variant.alike(j.Consumption) || o.version != j.Consumption.version()
	}
	merged := o.variant.merged(j.Consumption)
	return !o.variant.alike(merged) || !maps.Equal(o.variant.Subscriptions, merged.Subscriptions)
}

// Member is a client id in a client group.
type Member struct {
	Client string
	// Nodes are those where it has a registration, sorted.
	Nodes []string
	// Processes has one entry, unless several processes use the id.
	Processes []Process
}

// Process is a running client.
type Process struct {
	Connection
	Consumption Consumption
}

// Members returns a client group's members, ordered by client id.
func (v MetadataView) Members(clientGroup ClientGroup) []Member {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var members []Member
	for client, places := range v.state.members.roster(clientGroup).registrations {
		members = append(members, places.member(client))
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Client, b.Client) })
	return members
}

// SharesClientID reports whether several processes are known to use one client id in a client group.
func (v MetadataView) SharesClientID(clientGroup ClientGroup, client string) bool {
	v.tables.RLock()
	defer v.tables.RUnlock()
	return v.state.members.roster(clientGroup).registrations[client].shared()
}

// HasMembers reports whether a client group has any.
func (v MetadataView) HasMembers(clientGroup ClientGroup) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return (*v.state.members.side(clientGroup))[clientGroup.Name] != nil
}

// ProducerRegistrations returns one of a client's producer registrations on each node that has any, in no order.
func (v MetadataView) ProducerRegistrations(client string) []Registration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	byNode := map[string]Registration{}
	for name, r := range v.state.members.producers {
		for at := range r.registrations[client] {
			byNode[at.node] = Registration{ClientGroup: ClientGroup{name, true}, Client: client, Node: at.node}
		}
	}
	return slices.Collect(maps.Values(byNode))
}

// ProducesAsOther reports whether a client has a producer registration that another user took.
func (v MetadataView) ProducesAsOther(client, user string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, r := range v.state.members.producers {
		for _, o := range r.registrations[client] {
			if o.User != "" && o.User != user {
				return true
			}
		}
	}
	return false
}

// Registrations returns the registrations that keep accepts, in no order. It must not call the FSM.
func (v MetadataView) Registrations(keep func(Registration) bool) []Registration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var registrations []Registration
	for _, producer := range []bool{false, true} {
		for name, r := range *v.state.members.side(ClientGroup{Producer: producer}) {
			for client, places := range r.registrations {
				for at := range places {
					if registration := (Registration{ClientGroup{name, producer}, client, at.node, at.twin}); keep(registration) {
						registrations = append(registrations, registration)
					}
				}
			}
		}
	}
	return registrations
}
