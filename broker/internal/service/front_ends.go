package service

import (
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/route"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// FrontEnd is a protocol whose clients keep connections.
type FrontEnd interface {
	// OpenGroup starts to take a group's clients, and Open those that ask for routes.
	OpenGroup(Group) error
	Open() error
	CloseConnections()
}

// Group names a Raft group to a front end, which can use it only through a Call. The zero value is none.
type Group struct{ broker *core.Broker }

// Name returns the group's broker name.
func (g Group) Name() string { return g.broker.Name() }

// Index returns the group's position in the cluster, from 0.
func (g Group) Index() int { return g.broker.Index() }

// Relays is core.Broker.Relays.
func (g Group) Relays() []string { return g.broker.Relays() }

func (s *Set) eachFrontEnd(do func(FrontEnd) error) error {
	for _, f := range s.frontEnds {
		if err := do(f); err != nil {
			return err
		}
	}
	return nil
}

// TakesClients is false while a client that can move to another node at once had better do so.
func (s *Set) TakesClients() bool { return !s.cutOff.Load() && !s.stalled() }

// InRoutes is false while this node is draining, leaving or impaired, and so sends its clients elsewhere.
func (s *Set) InRoutes() bool {
	return slices.ContainsFunc(s.core.Members.Peers(), func(p nodeinfo.Peer) bool { return p.Name == s.core.NodeName && !p.Draining })
}

// AnnounceGRPC is route.Table.AnnounceGRPC.
func (s *Set) AnnounceGRPC(address string) { s.routes.AnnounceGRPC(address) }

// GRPCMembers is route.Table.GRPCMembers.
func (s *Set) GRPCMembers() []route.Member { return s.routes.GRPCMembers() }

// stalled reports whether the node's replicas stand still or trail far behind: its disk hangs, or is or was full.
func (s *Set) stalled() bool {
	_, behind := s.core.Disk.Behind()
	return behind != nil || s.core.Disk.Hangs()
}

// disconnectWhileCutOff ends all connections while no majority is in reach, so that clients try other nodes.
// It ends them once when the node stalls, since their requests may be waiting for its replicas.
func (s *Set) disconnectWhileCutOff(ctx context.Context) {
	for wasStalled := false; ; {
		changed := s.core.Directory.Changed()
		cutOff, stalled := s.core.Members.CutOff(), s.stalled()
		var again <-chan time.Time
		if s.cutOff.Swap(cutOff) != cutOff && cutOff {
			s.core.Logger.Warn("cut off from the majority; closing client connections until it is back")
		}
		if cutOff || stalled && !wasStalled {
			for _, f := range s.frontEnds {
				f.CloseConnections()
			}
		}
		if wasStalled = stalled; cutOff {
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
	if s.routes.BehindBalancer() {
		s.core.Logger.Info("another node has the same client addresses, so clients keep their routes and move when this one stops")
		return nil
	}
	for end := time.Now().Add(route.Lifetime); s.routedSessions.Load() > 0 && time.Now().Before(end); {
		if loop.Sleep(ctx, 100*time.Millisecond) != nil {
			return ctx.Err()
		}
	}
	return nil
}
