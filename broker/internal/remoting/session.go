package remoting

import (
	"context"
	"net/netip"
	"sync/atomic"

	"github.com/raftmq/raftmq/broker/internal/access"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/protocol"
	"github.com/raftmq/raftmq/transport"
)

// session is a client's connection. It implements core.Session.
type session struct {
	*port
	conn      *transport.Conn
	storeHost netip.AddrPort
	// ctx ends with the connection.
	ctx context.Context
	end context.CancelFunc
	// heartbeater made the latest heartbeat, so it is set in every session that has a registration.
	heartbeater atomic.Pointer[access.Caller]
	// speaksCPP says that the C++ client made it.
	speaksCPP atomic.Bool
	// lastVerdict closes once the latest verdict on a transaction is submitted. Only the read goroutine uses it.
	lastVerdict chan struct{}
	// turn is held by the request that inTurn is running.
	turn iosync.Mutex
}

func (p *port) sessionOf(conn *transport.Conn) *session {
	if known, ok := p.broker.sessions.Load(conn); ok {
		return known.(*session)
	}
	s := &session{port: p, conn: conn}
	s.ctx, s.end = context.WithCancel(core.WithBearings(core.WithClient(context.Background())))
	if p.group != nil {
		s.storeHost = p.broker.Routes.StoreHost(p.group, p.listener, conn.LocalAddr().Addr())
		p.broker.brokerSessions.Add(1)
	}
	p.broker.sessions.Store(conn, s)
	return s
}

// Closed implements transport.Handler.
func (p *port) Closed(conn *transport.Conn) {
	b := p.broker
	known, ok := b.sessions.LoadAndDelete(conn)
	if !ok {
		return
	}
	s := known.(*session)
	s.end()
	if p.group != nil {
		b.brokerSessions.Add(-1)
		b.Disconnected(s)
	}
}

// ConsumersChanged implements core.Session. A client that misses the notice rebalances within 20 s.
func (s *session) ConsumersChanged(consumerGroup string) {
	_ = s.conn.Notify(&transport.Command{
		Code:   protocol.NotifyConsumersChange,
		Fields: transport.Fields{{Key: "consumerGroup", Value: consumerGroup}},
	})
}
