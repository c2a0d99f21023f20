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

// maxSeats bounds the seats of a party.
const maxSeats = 500_000

// errTooManySeats refuses a Join beyond maxSeats.
var errTooManySeats = refusal(40, "the limit of 500,000 connected producers and consumers is reached")

// Party is a producer group or a consumer group. The two have separate names.
type Party struct {
	Name     string
	Producer bool
}

// Fields implements codec.Value.
func (p *Party) Fields(c *codec.Coder) {
	codec.String(c, &p.Name)
	codec.Bool(c, &p.Producer)
}

// Seat says that a client of a party is connected to a node. A client is a member while it has a
// seat on any node. Seats are cluster-wide, so the first group holds them.
type Seat struct {
	Party        Party
	Client, Node string
	// Twin tells apart processes that reach one node under one client id. The first is 0.
	Twin int32
}

// Fields implements codec.Value.
func (s *Seat) Fields(c *codec.Coder) {
	s.Party.Fields(c)
	codec.String(c, &s.Client)
	codec.String(c, &s.Node)
	if c.Added(level2, s.Twin != 0) {
		codec.Int(c, &s.Twin)
	}
}

func (s *Seat) place() place { return place{s.Node, s.Twin} }

// Connection describes a seated client to operators.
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
	consumers, producers         map[string]*roster
	consumerSeats, producerSeats tally
}

func (t *memberTable) Fields(c *codec.Coder) {
	codec.Map(c, &t.consumers, codec.String, codec.Pointer)
	codec.Map(c, &t.producers, codec.String, codec.Pointer)
	codec.Int(c, new(t.seatCount()))
	if c.Decoding() {
		t.consumerSeats, t.producerSeats = tallySeats(t.consumers), tallySeats(t.producers)
	}
}

func tallySeats(rosters map[string]*roster) (seats tally) {
	for name, r := range rosters {
		for _, places := range r.seats {
			seats.add(name, len(places))
		}
	}
	return seats
}

func (t *memberTable) seatCount() int { return t.consumerSeats.total + t.producerSeats.total }

// resource is what a party's seats count as.
func (p *Party) resource() Resource {
	if p.Producer {
		return producers
	}
	return consumers
}

func (t *memberTable) side(party Party) *map[string]*roster {
	if party.Producer {
		return &t.producers
	}
	return &t.consumers
}

// roster returns a party's roster, or an empty one that is not in the table.
func (t *memberTable) roster(party Party) *roster {
	if r := (*t.side(party))[party.Name]; r != nil {
		return r
	}
	return &roster{}
}

// ConsumersChanged says that a consumer group's members or topics changed, so it must rebalance.
type ConsumersChanged struct{ Group string }

// Join seats a client, and for a consumer records how it consumes.
type Join struct {
	Seat        Seat
	Connection  Connection
	Consumption Consumption
}

// Fields implements codec.Value.
func (j *Join) Fields(c *codec.Coder) {
	j.Seat.Fields(c)
	j.Connection.Fields(c)
	j.Consumption.Fields(c)
}

func (j *Join) apply(s *state) (codec.Value, error) {
	party := j.Seat.Party
	r := s.members.roster(party)
	places, wasMember := r.seats[j.Seat.Client]
	o, seated := places[j.Seat.place()]
	if !seated {
		if excess := s.excess(party.resource(), party.Name, 1); excess != nil {
			return nil, excess
		}
		o = &occupant{}
	}
	before := r.summary
	if seated {
		before = o.variant.Consumption
	}
	v, err := r.variantFor(s, j.Consumption)
	if err != nil {
		return nil, err
	}
	if !seated {
		s.tally(party.resource()).add(party.Name, 1)
	}
	put(s.members.side(party), party.Name, r)
	inner(&r.seats, j.Seat.Client)[j.Seat.place()], o.Connection = o, j.Connection
	r.subscribe(s, j, v)
	if !party.Producer && (!wasMember || !before.sameTopics(v.Consumption)) {
		s.emit(ConsumersChanged{party.Name})
	}
	return nil, nil
}

// Leave takes one seat of a client, or all of them if Seat.Node is empty, and with them what it subscribed to.
type Leave struct{ Seat Seat }

// Fields implements codec.Value.
func (l *Leave) Fields(c *codec.Coder) { l.Seat.Fields(c) }

func (l *Leave) apply(s *state) (codec.Value, error) {
	party := l.Seat.Party
	r := s.members.roster(party)
	places, wasMember := r.seats[l.Seat.Client]
	for at, o := range places {
		if l.Seat.Node == "" || l.Seat.place() == at {
			o.use(nil)
			delete(places, at)
			s.tally(party.resource()).add(party.Name, -1)
		}
	}
	r.tidy(s)
	if !wasMember || len(places) > 0 {
		return nil, nil
	}
	if delete(r.seats, l.Seat.Client); len(r.seats) == 0 {
		delete(*s.members.side(party), party.Name)
	}
	if !party.Producer {
		s.emit(ConsumersChanged{party.Name})
	}
	return nil, nil
}

// Changes reports whether j would change anything on this replica.
func (f *FSM) Changes(j *Join) bool {
	f.tables.RLock()
	defer f.tables.RUnlock()
	o := f.state.members.roster(j.Seat.Party).seats[j.Seat.Client][j.Seat.place()]
	switch {
	case o == nil:
		return true
	case f.state.at(level2):
		return !o.variant.alike(j.Consumption) || o.version != j.Consumption.version()
	}
	merged := o.variant.merged(j.Consumption)
	return !o.variant.alike(merged) || !maps.Equal(o.variant.Subscriptions, merged.Subscriptions)
}

// Member is a client id in a party.
type Member struct {
	Client string
	// Nodes are those where it has a seat, sorted.
	Nodes []string
	// Processes has one entry, unless several processes use the id.
	Processes []Process
}

// Process is a running client.
type Process struct {
	Connection
	Consumption Consumption
}

// Members returns a party's members, ordered by client id.
func (f *FSM) Members(party Party) []Member {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var members []Member
	for client, places := range f.state.members.roster(party).seats {
		members = append(members, places.member(client))
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Client, b.Client) })
	return members
}

// SharesClientID reports whether several processes are known to use one client id in a party.
func (f *FSM) SharesClientID(party Party, client string) bool {
	f.tables.RLock()
	defer f.tables.RUnlock()
	return f.state.members.roster(party).seats[client].shared()
}

// HasMembers reports whether a party has any.
func (f *FSM) HasMembers(party Party) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return (*f.state.members.side(party))[party.Name] != nil
}

// ProducerSeats returns one of a client's producer seats on each node that has any, in no order.
func (f *FSM) ProducerSeats(client string) []Seat {
	f.mu.RLock()
	defer f.mu.RUnlock()
	byNode := map[string]Seat{}
	for name, r := range f.state.members.producers {
		for at := range r.seats[client] {
			byNode[at.node] = Seat{Party: Party{name, true}, Client: client, Node: at.node}
		}
	}
	return slices.Collect(maps.Values(byNode))
}

// ProducesAsOther reports whether a client has a producer seat that another user took.
func (f *FSM) ProducesAsOther(client, user string) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, r := range f.state.members.producers {
		for _, o := range r.seats[client] {
			if o.User != "" && o.User != user {
				return true
			}
		}
	}
	return false
}

// Seats returns the seats that keep accepts, in no order. It must not call the FSM.
func (f *FSM) Seats(keep func(Seat) bool) []Seat {
	f.mu.RLock()
	defer f.mu.RUnlock()
	var seats []Seat
	for _, producer := range []bool{false, true} {
		for name, r := range *f.state.members.side(Party{Producer: producer}) {
			for client, places := range r.seats {
				for at := range places {
					if seat := (Seat{Party{name, producer}, client, at.node, at.twin}); keep(seat) {
						seats = append(seats, seat)
					}
				}
			}
		}
	}
	return seats
}
