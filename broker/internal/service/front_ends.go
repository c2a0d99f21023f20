package service

import (
	"context"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/route"
)

// FrontEnd is a protocol whose clients keep connections.
type FrontEnd interface {
	// OpenGroup starts to take a group's clients, and Open those that ask for routes.
	OpenGroup(*core.Group) error
	Open() error
	// Connections counts those that a route has led to this node.
	Connections() int64
	CloseConnections()
	// CloseUnauthenticated ends the connections of clients that registered without proving a name.
	CloseUnauthenticated()
}

func (s *Set) eachFrontEnd(do func(FrontEnd) error) error {
	for _, f := range s.frontEnds {
		if err := do(f); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) connections() (count int64) {
	for _, f := range s.frontEnds {
		count += f.Connections()
	}
	return count
}

// Disconnected ends a session. If this node ended the connection, the client keeps its registrations.
func (s *Set) Disconnected(session core.Session) {
	s.Core.Disconnected(session, !s.cutOff.Load() && !s.stopping.Load() && !s.Stale())
}

// Stale reports whether the node's replicas stand still or trail far behind: its disk hangs, or is or was full.
func (s *Set) Stale() bool {
	_, behind := s.Core.Disk.Behind()
	return behind != nil || s.Core.Disk.Hangs()
}

// disconnectWhileCutOff ends all connections while no majority is in reach, so that clients try other nodes.
// It ends them once when the node turns stale, since their requests may be waiting for its replicas.
func (s *Set) disconnectWhileCutOff(ctx context.Context) {
	for wasStale := false; ; {
		changed := s.Core.Directory.Changed()
		cutOff, stale := s.Core.Members.CutOff(), s.Stale()
		var again <-chan time.Time
		if s.cutOff.Swap(cutOff) != cutOff && cutOff {
			s.Core.Logger.Warn("cut off from the majority; closing client connections until it is back")
		}
		if cutOff || stale && !wasStale {
			for _, f := range s.frontEnds {
				f.CloseConnections()
			}
		}
		if wasStale = stale; cutOff {
			again = time.After(100 * time.Millisecond)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
	}
}

// awaitClientsGone returns once no client can still hold a route that names this node. A client
// with such a route heartbeats to it, so a node without connections need not wait.
func (s *Set) awaitClientsGone(ctx context.Context) error {
	if s.Routes.BehindBalancer() {
		s.Core.Logger.Info("another node has the same client addresses, so clients keep their routes and move when this one stops")
		return nil
	}
	for end := time.Now().Add(route.Lifetime); s.connections() > 0 && time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}
