package service

import (
	"context"
	"net/netip"
	"sync/atomic"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/admin"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/pop"
	"github.com/raftmq/raftmq/broker/internal/reply"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/transaction"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/record"
)

// Client is how the services reach the other end of a connection. Only PushReply and Ask may block.
type Client interface {
	core.Session
	transaction.Session
	reset.Session
	reply.Receiver
	admin.Respondent
	Close()
}

// Connection is where a client has connected.
type Connection struct {
	Remote, Local netip.AddrPort
	// Listener is an index into Config.Listeners.
	Listener int
	// Group is the one whose port it is, if any.
	Group Group
	// AnyGroup says that the client's requests name no group, and may go to any.
	AnyGroup bool
	// Relayed says that another node carries the connection, and may itself be why it ends.
	Relayed bool
	// Enforced says that the node which relays it has access control on, so that it applies here too.
	Enforced bool
}

// routed reports whether the client came by a route, and so may send heartbeats.
func (c *Connection) routed() bool { return c.AnyGroup || c.Group.broker != nil }

// Session is a client's connection, whatever its protocol.
type Session struct {
	Client
	Connection
	set       *Set
	access    *access.Control
	storeHost netip.AddrPort
	// ctx ends with the connection.
	ctx context.Context
	end context.CancelFunc
	// registrant made the latest heartbeat, so it is set in every session that has a registration.
	registrant atomic.Pointer[access.Caller]
	// lastVerdict closes once the latest verdict on a transaction is submitted.
	lastVerdict chan struct{}
	receiver    pop.Receiver
	// served is the replica that took its latest request, until it is relayed.
	served atomic.Pointer[core.Group]
	// stays says that the client keeps its registrations when the connection ends.
	stays atomic.Bool
}

// Connect begins a session. The front end calls End when the connection has closed.
func (s *Set) Connect(client Client, connection Connection) *Session {
	session := &Session{Client: client, Connection: connection, set: s, access: s.access}
	if connection.Enforced {
		session.access = new(*s.access)
		session.access.Enforced = func() bool { return true }
	}
	session.ctx, session.end = context.WithCancel(core.WithClient(context.Background()))
	if g := connection.Group.broker; g != nil {
		session.storeHost = s.routes.StoreHost(g, connection.Listener, connection.Local.Addr())
	}
	if connection.routed() {
		s.routedSessions.Add(1)
	}
	session.stays.Store(connection.Relayed)
	s.sessions.Store(session, nil)
	return session
}

// End frees what the session holds. If it was a node that ended the connection, the client keeps its registrations.
func (s *Session) End() {
	s.set.sessions.Delete(s)
	if s.set.cutOff.Load() || s.set.stopping.Load() || s.set.stalled() {
		s.stays.Store(true)
	}
	if s.end(); s.routed() {
		s.receiver.Close()
		s.set.routedSessions.Add(-1)
		s.set.core.Disconnected(s, s.HasLeft())
	}
}

// NoteLeaving says that a relayed connection is about to end, and through no fault of the node that relays it.
func (s *Session) NoteLeaving() { s.stays.Store(false) }

// HasLeft reports whether the session has ended, and its registrations with it.
func (s *Session) HasLeft() bool { return s.ctx.Err() != nil && !s.stays.Load() }

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// StoreHost returns the address in the ids of the messages that the client sends.
func (s *Session) StoreHost() netip.AddrPort { return s.storeHost }

// HasHeartbeat reports whether the client has sent one.
func (s *Session) HasHeartbeat() bool { return s.registrant.Load() != nil }

// CheckTransaction asks only whoever could have sent the message, since anyone may join a producer group.
func (s *Session) CheckTransaction(check *transaction.Check, half record.Record) error {
	if err := s.access.Again(*s.registrant.Load()).MayUseTopic(half.Topic(), fsm.Publish); err != nil {
		return err
	}
	return s.Client.CheckTransaction(check, half)
}

// closeUnauthenticated ends the connections of clients that took a registration without proving a name.
func (s *Set) closeUnauthenticated() {
	for known := range s.sessions.Range {
		session := known.(*Session)
		if caller := session.registrant.Load(); caller != nil && session.access.Again(*caller).Known() != nil {
			session.NoteLeaving()
			session.Close()
		}
	}
}
