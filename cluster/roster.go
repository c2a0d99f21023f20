package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
)

const (
	// farewell lets a removed node's last answers leave before it stops.
	farewell      = 500 * time.Millisecond
	maxTombstones = 64
)

// roster returns the newest roster that this node knows. Only committed ones are ever stored or
// passed on, so it may come from the first group's log or from any peer.
func (n *Node) roster() fsm.Roster { return n.dir.State().Roster }

// fetchRoster gets a newer roster from whoever gossips one; a node with no cluster takes any cluster's.
func (n *Node) fetchRoster(ctx context.Context, members []gossip.Member) (fsm.Roster, bool) {
	own := n.roster()
	newer := slices.DeleteFunc(slices.Clone(members), func(m gossip.Member) bool {
		return m.RosterVersion <= own.Version || own.ClusterID != "" && m.Cluster != own.ClusterID
	})
	slices.SortStableFunc(newer, func(a, b gossip.Member) int { return int(b.RosterVersion) - int(a.RosterVersion) })
	for _, m := range newer {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		roster, err := peer.Ask[fsm.Roster](ctx, n.lobbyOf(m), rosterService, none{})
		cancel()
		if err == nil && roster.ClusterID == m.Cluster {
			return roster, true
		}
		n.log.Debug("cannot fetch the roster", "from", m.Name, "error", err)
	}
	return fsm.Roster{}, false
}

// adopt stores roster if it is the node's first, or a newer one of its cluster.
func (n *Node) adopt(roster fsm.Roster) error {
	supersedes := func(own fsm.Roster) bool {
		return roster.Version > own.Version && (own.ClusterID == "" || own.ClusterID == roster.ClusterID)
	}
	if !supersedes(n.roster()) {
		return nil
	}
	err := n.dir.Update(func(s *datadir.State) error {
		if supersedes(s.Roster) {
			s.Roster, s.Accepted = roster, fsm.Roster{}
		}
		return nil
	})
	if err == nil {
		n.announceRoster()
	}
	return err
}

func (n *Node) announceRoster() {
	n.gossip.Update(func(card *gossip.Card) {
		roster := n.roster()
		card.Cluster, card.RosterVersion = roster.ClusterID, roster.Version
	})
	n.stirred.fire()
}

// followRoster learns of a newer roster and does what it asks of this node.
func (n *Node) followRoster() {
	roster, fetched := n.fetchRoster(n.life, n.gossip.Members())
	if !fetched {
		roster = n.Groups()[0].FSM().Roster()
	}
	err := n.adopt(roster)
	if err == nil {
		err = n.obeyRoster()
	}
	if err != nil && n.life.Err() == nil {
		n.condemn(err)
	}
}

func (n *Node) obeyRoster() error {
	roster := n.roster()
	if roster.Node(n.Name()) == nil {
		select {
		case <-time.After(farewell):
		case <-n.life.Done():
		}
		return ErrRemoved
	}
	if err := fsm.CheckLevel(roster.Level); err != nil {
		return err
	}
	return n.openGroups()
}

// errUnchanged is returned by an edit that finds the roster as it should be.
var errUnchanged = errors.New("nothing to change")

// changeRoster commits what edit makes of the latest roster. It fails if another change comes between.
func (n *Node) changeRoster(ctx context.Context, edit func(*fsm.Roster) error) error {
	first := n.Groups()[0]
	if err := first.Barrier(ctx); err != nil {
		return fmt.Errorf("nothing was changed, as %s cannot reach a majority of %s (see `raftmq node list`): %w", n.Name(), first.Name(), err)
	}
	if err := n.adopt(first.FSM().Roster()); err != nil {
		return err
	}
	next := n.roster().Clone()
	next.Version++
	switch err := edit(&next); {
	case errors.Is(err, errUnchanged):
		return nil
	case err != nil:
		return err
	}
	if err := first.commit(ctx, &fsm.PutRoster{Roster: next}); err != nil {
		return err
	}
	return n.adopt(next)
}

// buryLeavers turns each leaving node that no group lists any more into a tombstone.
func (n *Node) buryLeavers() error {
	for _, node := range n.roster().Nodes {
		if !node.Leaving || slices.ContainsFunc(n.Groups(), func(g *Group) bool { return g.mayList(node.Name) }) {
			continue
		}
		return n.changeRoster(n.life, func(r *fsm.Roster) error {
			if now := r.Node(node.Name); now == nil || !now.Leaving {
				return errUnchanged
			}
			r.Nodes = slices.DeleteFunc(r.Nodes, func(other fsm.RosterNode) bool { return other.Name == node.Name })
			r.Removed = append(r.Removed[max(0, len(r.Removed)+1-maxTombstones):], node.Name)
			return nil
		})
	}
	return nil
}
