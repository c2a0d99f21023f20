package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
)

const (
	// heartbeatTimeout is how long a registration lasts without a heartbeat.
	heartbeatTimeout = 120 * time.Second
	// registrationGrace is how long a registration outlives its node, or a connection that the node itself ended. The
	// client heartbeats to another node within 30 s, and its group is spared two rebalances.
	registrationGrace     = 40 * time.Second
	registrationSweepTime = 2 * time.Second
)

// Session is a client's connection, whatever its protocol. Features that push to clients assert
// further methods.
type Session interface {
	// ConsumersChanged tells the client to rebalance, without blocking.
	ConsumersChanged(consumerGroup string)
}

// RelayedSession stands for a session on another node, in one consumer group.
type RelayedSession struct{ Registration fsm.Registration }

// ConsumersChanged implements Session. The other node tells the client.
func (RelayedSession) ConsumersChanged(string) {}

// Relayed returns what stands for a session on other nodes.
func (c *Core) Relayed(session Session, consumerGroup string) RelayedSession {
	return RelayedSession{c.registrations.of(session, fsm.ClientGroup{Name: consumerGroup})}
}

// registrations ties the replicated registrations of this node to its live sessions.
type registrations struct {
	// mu is held while submitting, so that joins and leaves commit in the order that they happened.
	mu            iosync.Mutex
	byClientGroup map[fsm.ClientGroup]map[Session]*attachment
	bySession     map[Session]map[fsm.ClientGroup]*attachment
	// orphaned has the time since which each registration was seen without a session or a node. Only sweep uses it.
	orphaned map[fsm.Registration]time.Time
}

// attachment is one session's claim to a registration.
type attachment struct {
	registration fsm.Registration
	session      Session
	origin       origin
	lastBeat     time.Time
	// process is the registration's, unless the feature level has none yet.
	process int32
}

func (c *Core) trackRegistrations() {
	c.registrations.byClientGroup = map[fsm.ClientGroup]map[Session]*attachment{}
	c.registrations.bySession = map[Session]map[fsm.ClientGroup]*attachment{}
	// Every node applies every change, so each tells its own clients and nothing is relayed.
	c.Metadata.Watch(func(event fsm.Event) {
		if changed, ok := event.(fsm.ConsumersChanged); ok {
			go c.notifyConsumers(changed.ConsumerGroup)
		}
	})
	c.OnStart(func() { c.Every(registrationSweepTime, func(context.Context) { c.sweepRegistrations(time.Now()) }) })
}

func (c *Core) notifyConsumers(consumerGroup string) {
	if settings, _ := c.Metadata.Tables().ConsumerGroup(consumerGroup); settings.Quiet {
		return
	}
	told := map[fsm.Registration]bool{}
	for session, registration := range c.Sessions(fsm.ClientGroup{Name: consumerGroup}) {
		if !told[registration] {
			told[registration] = true
			session.ConsumersChanged(consumerGroup)
		}
	}
}

// Sessions returns this node's sessions in a client group, with the registration of each.
func (c *Core) Sessions(clientGroup fsm.ClientGroup) map[Session]fsm.Registration {
	c.registrations.mu.Lock()
	defer c.registrations.mu.Unlock()
	sessions := map[Session]fsm.Registration{}
	for session, p := range c.registrations.byClientGroup[clientGroup] {
		sessions[session] = p.registration
	}
	return sessions
}

// Tell passes something to each process that is connected here under a client id, trying its sessions
// until one takes it. It reports whether any did.
func (c *Core) Tell(clientGroup fsm.ClientGroup, client string, tell func(Session) bool) bool {
	told := map[fsm.Registration]bool{}
	for session, registration := range c.Sessions(clientGroup) {
		if registration.Client == client && !told[registration] && tell(session) {
			told[registration] = true
		}
	}
	return len(told) > 0
}

// register records a session's joins, proposes those that change something, and waits until this node
// has applied them, since the client's pulls follow at once.
func (c *Core) register(ctx context.Context, session Session, from origin, joins []*fsm.Join) error {
	metadata := c.Metadata
	outcomes := make(chan error, len(joins))
	submitted := 0
	c.registrations.mu.Lock()
	if ctx.Err() != nil { // the session ended, and Disconnected may have run already
		joins = nil
	}
	for _, join := range joins {
		process := c.registrations.processOf(session, from, join.Registration)
		if join.Registration.ProcessNumber = process; process != 0 && !metadata.Tables().Accepts(join) {
			join.Registration.ProcessNumber = 0
		}
		former := c.registrations.renew(&attachment{registration: join.Registration, session: session, origin: from, lastBeat: time.Now(), process: process})
		// A new attachment is always proposed: a leave that this replica has not applied may precede it.
		if former != join.Registration || metadata.Tables().Changes(join) {
			c.warnOfSharedID(join)
			c.warnOfDisagreement(join)
			metadata.Submit(join, nil, func(err error) { outcomes <- err })
			submitted++
		}
		if former.Client == join.Registration.Client && former.ProcessNumber != join.Registration.ProcessNumber {
			c.leave(former)
		}
	}
	c.registrations.mu.Unlock()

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
	return metadata.Refresh(ctx)
}

// Disconnected ends a session, whose context must have ended. If the client left by itself, its
// registrations go at once; otherwise they are kept for registrationGrace.
func (c *Core) Disconnected(session Session, clientLeft bool) {
	c.registrations.mu.Lock()
	defer c.registrations.mu.Unlock()
	for _, p := range c.registrations.bySession[session] {
		if c.registrations.remove(p); clientLeft {
			c.leave(p.registration)
		}
	}
}

// leave gives up a registration unless another session holds it. The sweep repeats a leave that fails.
func (c *Core) leave(registration fsm.Registration) {
	if !c.registrations.hasSession(registration) {
		c.Metadata.Submit(&fsm.Leave{Registration: registration}, nil, func(error) {})
	}
}

// sweepRegistrations ends silent attachments and the registrations that have been orphaned for registrationGrace: this node's
// own, and on the leader those of nodes that are gone.
func (c *Core) sweepRegistrations(now time.Time) {
	alive := map[string]bool{}
	for _, peer := range c.Members.Peers() {
		alive[peer.Name] = peer.Alive && c.Metadata.Reaches(peer.Name) // one whose disk hangs cannot sweep its own
	}
	self, leads := c.NodeName, c.Metadata.IsLeader()
	candidates := c.Metadata.Tables().Registrations(func(registration fsm.Registration) bool {
		return registration.Node == self || leads && !alive[registration.Node]
	})

	s := &c.registrations
	s.mu.Lock()
	defer s.mu.Unlock()
	attached := map[fsm.Registration]bool{}
	for _, attachments := range s.bySession {
		for _, p := range attachments {
			if now.Sub(p.lastBeat) < heartbeatTimeout {
				attached[p.registration] = true
				continue
			}
			s.remove(p)
			c.leave(p.registration)
		}
	}
	orphaned := map[fsm.Registration]time.Time{}
	for _, registration := range slices.DeleteFunc(candidates, func(registration fsm.Registration) bool { return attached[registration] }) {
		since, known := s.orphaned[registration]
		if !known {
			since = now
		}
		if orphaned[registration] = since; now.Sub(since) >= registrationGrace {
			c.leave(registration)
		}
	}
	s.orphaned = orphaned
}

// renew notes a heartbeat, and returns the registration that its session had in the client group, if any.
func (s *registrations) renew(p *attachment) (former fsm.Registration) {
	session, clientGroup := p.session, p.registration.ClientGroup
	if old := s.bySession[session][clientGroup]; old != nil {
		former = old.registration
	}
	if s.bySession[session] == nil {
		s.bySession[session] = map[fsm.ClientGroup]*attachment{}
	}
	if s.byClientGroup[clientGroup] == nil {
		s.byClientGroup[clientGroup] = map[Session]*attachment{}
	}
	s.bySession[session][clientGroup], s.byClientGroup[clientGroup][session] = p, p
	return former
}

// of returns a session's registration in a client group. Without one it returns a registration that nobody has.
func (s *registrations) of(session Session, clientGroup fsm.ClientGroup) fsm.Registration {
	if relayed, ok := session.(RelayedSession); ok {
		return relayed.Registration
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.bySession[session][clientGroup]; p != nil {
		return p.registration
	}
	return fsm.Registration{ClientGroup: clientGroup}
}

func (s *registrations) remove(p *attachment) {
	if delete(s.bySession[p.session], p.registration.ClientGroup); len(s.bySession[p.session]) == 0 {
		delete(s.bySession, p.session)
	}
	if delete(s.byClientGroup[p.registration.ClientGroup], p.session); len(s.byClientGroup[p.registration.ClientGroup]) == 0 {
		delete(s.byClientGroup, p.registration.ClientGroup)
	}
}

func (s *registrations) hasSession(registration fsm.Registration) bool {
	for _, p := range s.byClientGroup[registration.ClientGroup] {
		if p.registration == registration {
			return true
		}
	}
	return false
}

// Unregister takes a client out of a client group on every node. If several processes use its id, it takes out
// only the session that asks, and leaves the rest to that process's other requests and connections.
func (c *Core) Unregister(session Session, client string, clientGroup fsm.ClientGroup) error {
	if err := errors.Join(CheckClientID(client), CheckProducerGroupName(clientGroup.Name)); err != nil { // the wider of the two rules
		return err
	}
	shared := c.Metadata.Tables().SharesClientID(clientGroup, client)
	c.registrations.mu.Lock()
	for _, p := range c.registrations.byClientGroup[clientGroup] {
		if p.registration.Client == client && (!shared || p.session == session) {
			if c.registrations.remove(p); shared {
				c.leave(p.registration)
			}
		}
	}
	c.registrations.mu.Unlock()
	if shared {
		return nil
	}
	return c.Metadata.Do(&fsm.Leave{Registration: fsm.Registration{ClientGroup: clientGroup, Client: client}}, nil)
}
