package service

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/internal/codec"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// A client may come to a group's port on a node that does not hold the group: by an old route, or through a
// balancer. That node then carries its requests to a holder, over a connection that the holder takes for the client's own.

const (
	relayDialTimeout = 2500 * time.Millisecond
	maxIntroBytes    = 256
)

// intro begins a relayed connection, and says whose it is.
type intro Connection

func (i *intro) Fields(c *codec.Coder) {
	core.CodeAddress(c, &i.Remote)
	core.CodeAddress(c, &i.Local)
	codec.Int(c, &i.Listener)
	codec.Bool(c, &i.Enforced)
}

// Upstream is a session's connection to a holder of its group.
type Upstream struct {
	net.Conn
	Node    string
	session *Session
	// enforced is what the holder was told.
	enforced bool
}

// Outdated reports whether the session had better connect again: because another holder is better, or because access control has been switched here.
func (u *Upstream) Outdated() bool {
	relays := u.session.Group.broker.Relays()
	return len(relays) > 0 && !slices.Contains(relays, u.Node) || u.enforced != u.session.access.Enforced()
}

// IsServedHere reports whether this node serves the group of the call's session.
func (c *Call) IsServedHere() bool { return c.group != nil }

// Relay connects to a holder of the session's group, once all that this node has proposed there has an outcome.
// The connection closes when the session ends or the holder is down.
func (s *Session) Relay() (*Upstream, error) {
	if g := s.served.Swap(nil); g != nil {
		_ = g.AwaitProposals(s.ctx) // each has a time-out, and the dial fails too if the session has ended
	}
	ctx, cancel := context.WithTimeout(s.ctx, relayDialTimeout)
	defer cancel()
	c, b := s.set.core, s.Group.broker
	from := intro(s.Connection)
	from.Enforced = s.access.Enforced()
	for err := errors.New("none of its nodes is up"); ; {
		for _, node := range b.Relays() {
			var conn net.Conn
			if conn, err = s.dial(ctx, node, from); err == nil {
				return &Upstream{conn, node, s, from.Enforced}, nil
			}
		}
		if len(b.Relays()) == 0 || !c.Pause(ctx) {
			return nil, core.Unchanged(core.Unavailable.Errorf("%s is unavailable on node %s: %w", b.Name(), c.NodeName, err))
		}
	}
}

func (s *Session) dial(ctx context.Context, node string, from intro) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, relayDialTimeout/2)
	defer cancel()
	conn, err := s.set.core.Network.DialStream(ctx, node, s.Group.Index())
	if err != nil {
		return nil, err
	}
	data := codec.Append(nil, &from)
	if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(data))), data...)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Stopping reports whether the node has begun to stop.
func (s *Session) Stopping() bool { return s.set.core.Stopping() }

// AfterStop calls f once the node begins to stop, unless cancel is called first and reports true.
func (s *Session) AfterStop(f func()) (cancel func() bool) { return s.set.core.AfterStop(f) }

// AwaitLoss returns when the holder is down, the session has ended, or ended closes.
func (s *Session) AwaitLoss(u *Upstream, ended <-chan struct{}) {
	for c := s.set.core; ; {
		changed := c.Directory.Changed()
		if !slices.ContainsFunc(c.Members.Peers(), func(p nodeinfo.Peer) bool { return p.Name == u.Node && p.Alive }) {
			return
		}
		select {
		case <-changed:
		case <-ended:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// TakeRelays has serve called with each connection that another node relays to one of this node's groups. Its
// addresses are those of the client's own, and enforced is for its Connection.
func (s *Set) TakeRelays(serve func(conn net.Conn, g Group, listener int, enforced bool)) {
	s.core.Network.HandleStreams(func(index int) (func(net.Conn), error) {
		groups, err := s.core.RelayedTo(index)
		return func(conn net.Conn) {
			if from, err := readIntro(conn); err != nil {
				_ = conn.Close()
			} else {
				serve(relayedConn{conn, from}, Group{groups[0].Broker}, min(max(from.Listener, 0), len(s.config.Listeners)-1), from.Enforced)
			}
		}, err
	})
}

func readIntro(conn net.Conn) (from intro, err error) {
	var size uint16
	if err = conn.SetReadDeadline(time.Now().Add(relayDialTimeout)); err == nil {
		err = binary.Read(conn, binary.BigEndian, &size)
	}
	if err != nil || size > maxIntroBytes {
		return from, errors.Join(err, codec.ErrMalformed)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(conn, data); err != nil {
		return from, err
	}
	return from, errors.Join(codec.Decode(data, &from), conn.SetReadDeadline(time.Time{}))
}

type relayedConn struct {
	net.Conn
	from intro
}

func (c relayedConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.from.Remote) }
func (c relayedConn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.from.Local) }
