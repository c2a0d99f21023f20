package cluster

import (
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// serversOn returns the group's servers on the named node.
func (g *Group) serversOn(node string) []replica.Server {
	return slices.DeleteFunc(g.replica().Servers(), func(s replica.Server) bool { return s.ID.Node() != node })
}

func (g *Group) votersOn(node string) []replica.ID {
	return slices.DeleteFunc(g.replica().Voters(), func(id replica.ID) bool { return id.Node() != node })
}

// votingNodes returns this node and those that vote, so that a node on its way in or out holds nothing up.
// An empty replica takes all holders for voters. It never waits for the disk.
func (g *Group) votingNodes() []string {
	voters := g.replica().Voters()
	nodes := []string{g.config.Name}
	if len(voters) == 0 {
		nodes = append(nodes, g.placement().Holders...)
	}
	for roster, i := g.roster.Current(), 0; i < len(voters); i++ {
		if node := voters[i].Node(); roster.Node(node) != nil {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// mayList reports whether the group has a server on the named node, or this replica cannot tell yet.
func (g *Group) mayList(node string) bool {
	return len(g.replica().Servers()) == 0 || len(g.serversOn(node)) > 0
}

// Reaches reports whether the named node answers this one, if this one leads. A node whose disk hangs does not.
func (g *Group) Reaches(node string) bool {
	return !g.IsLeader() || slices.ContainsFunc(g.serversOn(node), func(s replica.Server) bool { return g.inContact(s.ID) })
}

// inContact reports, on a leader, whether a server is this one or has answered just now.
func (g *Group) inContact(id replica.ID) bool {
	status := g.replica().Status()
	return id == status.ID || slices.ContainsFunc(status.Followers, func(f replica.Follower) bool { return f.ID == id && f.InContact() })
}

// Stats waits for no disk and no peer.
func (g *Group) Stats() nodeinfo.ReplicaStats {
	status := g.replica().Status()
	stats := nodeinfo.ReplicaStats{Term: status.Term, Failed: status.Failure != "", Behind: map[string]uint64{}}
	for _, f := range status.Followers {
		if node := f.ID.Node(); node != g.placement().Arriving { // which lacks all until its copy has ended
			stats.Behind[node] = status.LastIndex - min(f.MatchIndex, status.LastIndex)
		}
	}
	return stats
}
