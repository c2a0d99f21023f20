// Package membership keeps a node's copy of the roster, which lists the cluster's nodes and groups,
// and gets the node its first one by founding or joining a cluster.
package membership

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/mesh"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

const rosterService = "cluster/roster"

// Roster holds the newest roster that this node knows. Only committed ones are ever stored or passed
// on, so it may come from the metadata group's log or from any peer.
type Roster struct {
	dir   *datadir.Dir
	mesh  *mesh.Mesh
	loops *loop.Runner
	log   *slog.Logger
}

// NewRoster offers the roster in dir to the other nodes.
func NewRoster(dir *datadir.Dir, m *mesh.Mesh, loops *loop.Runner, log *slog.Logger) *Roster {
	r := &Roster{dir, m, loops, log}
	m.Bootstrap.Handle(rosterService, peer.Getter(r.Current))
	return r
}

// Current returns the roster, which must not be changed. It never waits for the disk.
func (r *Roster) Current() fsm.Roster { return r.dir.State().Roster }

// CheckMember fails unless the roster lists the named node.
func (r *Roster) CheckMember(name string) error {
	if roster := r.Current(); roster.Node(name) == nil {
		return fmt.Errorf("%q is not a member; the members are %s", name, strings.Join(roster.Names(), ", "))
	}
	return nil
}

// Fetch gets a newer roster from whoever gossips one; a node with no cluster takes any cluster's.
func (r *Roster) Fetch(ctx context.Context, members []gossip.Member) (fsm.Roster, bool) {
	own := r.Current()
	newer := slices.DeleteFunc(slices.Clone(members), func(m gossip.Member) bool {
		return m.RosterVersion <= own.Version || own.ClusterID != "" && m.Cluster != own.ClusterID
	})
	slices.SortStableFunc(newer, func(a, b gossip.Member) int { return cmp.Compare(b.RosterVersion, a.RosterVersion) })
	for _, m := range newer {
		roster, err := r.askFor(ctx, m)
		if err == nil && roster.ClusterID == m.Cluster {
			return roster, true
		}
		r.log.Debug("cannot fetch the roster", "from", m.Name, "error", err)
	}
	return fsm.Roster{}, false
}

func (r *Roster) askFor(ctx context.Context, m gossip.Member) (fsm.Roster, error) {
	return peer.Probe[fsm.Roster](ctx, r.mesh.ToBootstrap(m), rosterService)
}

// Adopt stores roster if it is the node's first, or a newer one of its cluster.
func (r *Roster) Adopt(roster fsm.Roster) error {
	supersedes := func(own fsm.Roster) bool {
		return roster.Version > own.Version && (own.ClusterID == "" || own.ClusterID == roster.ClusterID)
	}
	if !supersedes(r.Current()) {
		return nil
	}
	err := r.dir.Update(func(s *datadir.State) error {
		if supersedes(s.Roster) {
			s.Roster, s.Accepted = roster, fsm.Roster{}
		}
		return nil
	})
	if err == nil {
		r.announce()
	}
	return err
}

func (r *Roster) announce() {
	r.mesh.Gossip.Update(func(info *gossip.Info) {
		roster := r.Current()
		info.Cluster, info.RosterVersion = roster.ClusterID, roster.Version
	})
	r.loops.Wake()
}
