package core

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/fsm"
)

const (
	// seatSilence is how long a seat lasts without a heartbeat.
	seatSilence = 120 * time.Second
	// seatGrace is how long a seat outlives its node, or a connection that the node itself ended. The
	// client heartbeats to another node within 30 s, and its group is spared two rebalances.
	seatGrace     = 40 * time.Second
	seatSweepTime = 2 * time.Second
)

// Session is a client's connection, whatever its protocol. Features that push to clients assert
// further methods.
type Session interface {
	// ConsumersChanged tells the client to rebalance, without blocking.
	ConsumersChanged(group string)
}

// seats ties the replicated seats of this node to its live sessions.
type seats struct {
	// mu is held while submitting, so that joins and leaves commit in the order that they happened.
	mu        sync.Mutex
	byParty   map[fsm.Party]map[Session]*presence
	bySession map[Session]map[fsm.Party]*presence
	// vacant has the time since which each seat was seen without a session or a node. Only sweep uses it.
	vacant map[fsm.Seat]time.Time
}

// presence is one session's claim to a seat.
type presence struct {
	seat     fsm.Seat
	session  Session
	via      via
	lastBeat time.Time
	// twin is the seat's, unless the feature level has none yet.
	twin int32
}

func (c *Core) trackSeats() {
	c.seats.byParty = map[fsm.Party]map[Session]*presence{}
	c.seats.bySession = map[Session]map[fsm.Party]*presence{}
	c.OnGroup(func(g *Group) {
		if g.Index() != 0 {
			return
		}
		// Every node applies every change, so each tells its own clients and nothing is relayed.
		g.Watch(func(event fsm.Event) {
			if changed, ok := event.(fsm.ConsumersChanged); ok {
				go c.announce(changed.Group)
			}
		})
		c.Every(seatSweepTime, func(context.Context) { c.sweepSeats(time.Now()) })
	})
}

func (c *Core) announce(group string) {
	if settings, _ := c.First().FSM().ConsumerGroup(group); settings.Quiet {
		return
	}
	told := map[fsm.Seat]bool{}
	for session, seat := range c.Sessions(fsm.Party{Name: group}) {
		if !told[seat] {
			told[seat] = true
			session.ConsumersChanged(group)
		}
	}
}

// Sessions returns this node's sessions in a party, with the seat of each.
func (c *Core) Sessions(party fsm.Party) map[Session]fsm.Seat {
	c.seats.mu.Lock()
	defer c.seats.mu.Unlock()
	sessions := map[Session]fsm.Seat{}
	for session, p := range c.seats.byParty[party] {
		sessions[session] = p.seat
	}
	return sessions
}

// Tell passes something to each process that is connected here under a client id, trying its sessions
// until one takes it. It reports whether any did.
func (c *Core) Tell(party fsm.Party, client string, tell func(Session) bool) bool {
	told := map[fsm.Seat]bool{}
	for session, seat := range c.Sessions(party) {
		if seat.Client == client && !told[seat] && tell(session) {
			told[seat] = true
		}
	}
	return len(told) > 0
}

// seat records a session's joins, proposes those that change something, and waits until this node
// has applied them, since the client's pulls follow at once.
func (c *Core) seat(ctx context.Context, session Session, from via, joins []*fsm.Join) error {
	first := c.First()
	outcomes := make(chan error, len(joins))
	submitted := 0
	c.seats.mu.Lock()
	if ctx.Err() != nil { // the session ended, and Disconnected may have run already
		joins = nil
	}
	for _, join := range joins {
		twin := c.seats.twinOf(session, from, join.Seat)
		if join.Seat.Twin = twin; twin != 0 && !first.FSM().Accepts(join) {
			join.Seat.Twin = 0
		}
		former := c.seats.renew(&presence{seat: join.Seat, session: session, via: from, lastBeat: time.Now(), twin: twin})
		// A new presence is always proposed: a leave that this replica has not applied may precede it.
		if former != join.Seat || first.FSM().Changes(join) {
			c.warnOfTwin(join)
			c.warnOfDisagreement(join)
			first.Submit(join, nil, func(err error) { outcomes <- err })
			submitted++
		}
		if former.Client == join.Seat.Client && former.Twin != join.Seat.Twin {
			c.vacate(former)
		}
	}
	c.seats.mu.Unlock()

	if submitted == 0 {
		return nil
	}
	var errs []error
	for range submitted {
		errs = append(errs, <-outcomes)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return first.Refresh(ctx)
}

// Disconnected ends a session, whose context must have ended. If the client left by itself, its
// seats go at once; otherwise they are kept for seatGrace.
func (c *Core) Disconnected(session Session, clientLeft bool) {
	c.seats.mu.Lock()
	defer c.seats.mu.Unlock()
	for _, p := range c.seats.bySession[session] {
		if c.seats.remove(p); clientLeft {
			c.vacate(p.seat)
		}
	}
}

// vacate gives up a seat unless another session holds it. The sweep repeats a leave that fails.
func (c *Core) vacate(seat fsm.Seat) {
	if !c.seats.occupied(seat) {
		c.First().Submit(&fsm.Leave{Seat: seat}, nil, func(error) {})
	}
}

// sweepSeats ends silent presences and the seats that have been vacant for seatGrace: this node's
// own, and on the leader those of nodes that are gone.
func (c *Core) sweepSeats(now time.Time) {
	alive := map[string]bool{}
	for _, peer := range c.Node.Peers() {
		alive[peer.Name] = peer.Alive && c.First().Reaches(peer.Name) // one whose disk hangs cannot sweep its own
	}
	self, leads := c.Node.Name(), c.First().IsLeader()
	candidates := c.First().FSM().Seats(func(seat fsm.Seat) bool { return seat.Node == self || leads && !alive[seat.Node] })

	s := &c.seats
	s.mu.Lock()
	defer s.mu.Unlock()
	occupied := map[fsm.Seat]bool{}
	for _, presences := range s.bySession {
		for _, p := range presences {
			if now.Sub(p.lastBeat) < seatSilence {
				occupied[p.seat] = true
				continue
			}
			s.remove(p)
			c.vacate(p.seat)
		}
	}
	vacant := map[fsm.Seat]time.Time{}
	for _, seat := range slices.DeleteFunc(candidates, func(seat fsm.Seat) bool { return occupied[seat] }) {
		since, known := s.vacant[seat]
		if !known {
			since = now
		}
		if vacant[seat] = since; now.Sub(since) >= seatGrace {
			c.vacate(seat)
		}
	}
	s.vacant = vacant
}

// renew notes a heartbeat, and returns the seat that its session had in the party, if any.
func (s *seats) renew(p *presence) (former fsm.Seat) {
	session, party := p.session, p.seat.Party
	if old := s.bySession[session][party]; old != nil {
		former = old.seat
	}
	if s.bySession[session] == nil {
		s.bySession[session] = map[fsm.Party]*presence{}
	}
	if s.byParty[party] == nil {
		s.byParty[party] = map[Session]*presence{}
	}
	s.bySession[session][party], s.byParty[party][session] = p, p
	return former
}

// of returns a session's seat in a party. Without one it returns a seat that nobody has.
func (s *seats) of(session Session, party fsm.Party) fsm.Seat {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.bySession[session][party]; p != nil {
		return p.seat
	}
	return fsm.Seat{Party: party}
}

func (s *seats) remove(p *presence) {
	if delete(s.bySession[p.session], p.seat.Party); len(s.bySession[p.session]) == 0 {
		delete(s.bySession, p.session)
	}
	if delete(s.byParty[p.seat.Party], p.session); len(s.byParty[p.seat.Party]) == 0 {
		delete(s.byParty, p.seat.Party)
	}
}

func (s *seats) occupied(seat fsm.Seat) bool {
	for _, p := range s.byParty[seat.Party] {
		if p.seat == seat {
			return true
		}
	}
	return false
}

// unseat takes a client out of a party on every node. If several processes use its id, it takes out
// only the session that asks, and leaves the rest to that process's other requests and connections.
func (c *Core) unseat(session Session, party fsm.Party, client string) error {
	shared := c.First().FSM().SharesClientID(party, client)
	c.seats.mu.Lock()
	for _, p := range c.seats.byParty[party] {
		if p.seat.Client == client && (!shared || p.session == session) {
			if c.seats.remove(p); shared {
				c.vacate(p.seat)
			}
		}
	}
	c.seats.mu.Unlock()
	if shared {
		return nil
	}
	return c.First().Do(&fsm.Leave{Seat: fsm.Seat{Party: party, Client: client}}, nil)
}
