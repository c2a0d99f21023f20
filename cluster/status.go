package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// The states of a node.
const (
	StateReady       = "ready"
	StateCatchingUp  = "catching up" // in some group it is behind, has no vote yet, or knows no leader
	StateStarting    = "starting"    // it has caught up, and does not serve clients yet
	StateFailed      = "failed"      // one of its replicas has stopped
	StateFull        = "disk full"   // it takes no more messages
	StateImpaired    = "impaired"    // it should not lead, for the reason in Error
	StateDraining    = "draining"
	StateLeaving     = "leaving"
	StateUnreachable = "unreachable"
	StateWaiting     = "waiting" // it runs, and is no member
)

// Roles of a replica, beside Raft's own.
const (
	roleLeader      = "leader"
	roleUnreachable = "unreachable"
)

// Status is the cluster as one node finds it by asking all the others.
type Status struct {
	ClusterName string        `json:"clusterName"`
	ClusterID   string        `json:"clusterId"`
	Node        string        `json:"node"`  // who asked
	Level       int           `json:"level"` // the feature level in force
	Nodes       []NodeStatus  `json:"nodes"`
	Waiting     []NodeStatus  `json:"waiting,omitempty"` // nodes that could be added
	Groups      []GroupStatus `json:"groups"`
}

// NodeStatus describes one node.
type NodeStatus struct {
	Name        string   `json:"name"`
	State       string   `json:"state"`
	PeerAddress string   `json:"peerAddress,omitempty"`
	Version     string   `json:"version,omitempty"` // of its binary, if it says
	Level       int      `json:"level,omitempty"`   // the highest that its binary supports
	Leads       []string `json:"leads,omitempty"`
	Error       string   `json:"error,omitempty"` // why it did not answer, has failed or is impaired
	// Dissents are flags of the node that the cluster does not follow. They leave it healthy.
	Dissents []nodeinfo.Dissent `json:"dissents,omitempty"`
}

// GroupStatus describes one group.
type GroupStatus struct {
	Name     string          `json:"name"`
	Index    int             `json:"index"`
	Leader   string          `json:"leader"`          // "" if no node that answered leads
	Replicas []ReplicaStatus `json:"replicas"`        // in the order of Status.Nodes
	Space    *nodeinfo.Space `json:"space,omitempty"` // on the node that asked
}

// ReplicaStatus describes one node's replica of a group.
type ReplicaStatus struct {
	Node               string            `json:"node"`
	ID                 string            `json:"id,omitempty"`
	Role               string            `json:"role"`
	Voter              bool              `json:"voter"`
	CaughtUp           bool              `json:"caughtUp"`
	Term               uint64            `json:"term"`
	LastIndex          uint64            `json:"lastIndex"`
	CommitIndex        uint64            `json:"commitIndex"`
	AppliedIndex       uint64            `json:"appliedIndex"`
	CheckpointIndex    uint64            `json:"checkpointIndex"`
	ConfirmOffset      int64             `json:"confirmOffset"`
	Level              int               `json:"level,omitempty"`             // the feature level in force
	ClockAheadSeconds  int64             `json:"clockAheadSeconds,omitempty"` // how far a wrong clock has put the log's ahead
	SnapshotsInstalled int64             `json:"snapshotsInstalled"`
	DamagedBytes       int64             `json:"damagedBytes,omitempty"` // of CommitLog that awaits repair
	CatchUp            *Progress         `json:"catchUp,omitempty"`      // while it receives CommitLog that it lacks
	Dropped            *nodeinfo.Dropped `json:"dropped,omitempty"`
	Error              string            `json:"error,omitempty"`
}

// Progress is how far a copy has come.
type Progress struct {
	DoneBytes  int64 `json:"doneBytes"`
	TotalBytes int64 `json:"totalBytes"`
}

// applyLagEntries is how far a replica that has caught up may be from applying all that it knows to
// be committed. Under load that is never nothing.
const applyLagEntries = 64

func (r *reporter) status(ctx context.Context) Status {
	roster := r.roster.Current()
	reports := r.gatherReports(ctx, roster.Names())
	s := Status{ClusterName: roster.ClusterName, ClusterID: roster.ClusterID, Node: r.mesh.Self(), Level: roster.Level}
	for index, group := range roster.Groups {
		s.Groups = append(s.Groups, groupStatus(index, group.Name, reports))
	}
	r.addSpace(ctx, s.Groups)
	for i, answer := range reports {
		node := nodeStatus(roster.Nodes[i], answer, i, s.Groups)
		if instances, err := r.mesh.Find(node.Name); err == nil {
			node.PeerAddress = instances[0].PeerAddress
		}
		s.Nodes = append(s.Nodes, node)
	}
	for _, m := range slices.CompactFunc(r.mesh.Gossip.Members(), func(a, b gossip.Member) bool { return a.Name == b.Name }) {
		if roster.Node(m.Name) == nil {
			s.Waiting = append(s.Waiting, NodeStatus{Name: m.Name, State: StateWaiting, PeerAddress: m.PeerAddress, Level: m.Level})
		}
	}
	return s
}

// addSpace describes this node's replicas, as far as that can be done in half a second.
func (r *reporter) addSpace(ctx context.Context, groups []GroupStatus) {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	for i, g := range r.groups.All() {
		if retention := g.retention.Load(); retention != nil && i < len(groups) && !r.space.Stuck() {
			groups[i].Space = (*retention).Space(ctx)
		}
	}
}

func groupStatus(index int, name string, reports []report) GroupStatus {
	group := GroupStatus{Name: name, Index: index}
	var leaderTerm uint64
	var followers []followerReport
	for _, r := range reports {
		replica := ReplicaStatus{Node: r.Node, Role: roleUnreachable}
		if index < len(r.Replicas) {
			replica = r.Replicas[index]
		} else if r.err == nil {
			replica.Error = "not open yet"
		}
		if replica.Role == roleLeader && replica.Term > leaderTerm {
			group.Leader, leaderTerm, followers = r.Node, replica.Term, r.Followers[index]
		}
		group.Replicas = append(group.Replicas, replica)
	}
	for i := range group.Replicas {
		r := &group.Replicas[i]
		holdsLog := r.Node == group.Leader || slices.Contains(followers, followerReport{ID: r.ID, CaughtUp: true})
		r.CaughtUp = holdsLog && r.Error == "" && r.AppliedIndex+applyLagEntries >= r.CommitIndex
	}
	return group
}

func nodeStatus(member fsm.RosterNode, r report, position int, groups []GroupStatus) NodeStatus {
	node := NodeStatus{Name: member.Name, State: StateReady, Version: r.Version, Level: r.Level, Dissents: r.Dissents}
	for _, group := range groups {
		if group.Leader == node.Name {
			node.Leads = append(node.Leads, group.Name)
		}
		replica := group.Replicas[position]
		if replica.Error != "" && replica.Role != roleUnreachable {
			node.Error = group.Name + ": " + replica.Error
		}
		if !replica.Voter || !replica.CaughtUp {
			node.State = StateCatchingUp
		}
	}
	if skewed := clock.SkewError(r.ClockSkew); skewed != nil {
		r.Impaired = cmp.Or(r.Impaired, skewed.Error())
	}
	switch {
	case r.err != nil:
		node.State, node.Error = StateUnreachable, r.err.Error()
	case node.Error != "":
		node.State = StateFailed
	case member.Leaving:
		node.State = StateLeaving
	case r.Draining:
		node.State = StateDraining
	case r.Full:
		node.State = StateFull
	case r.Impaired != "":
		node.State = StateImpaired
	case r.Starting && node.State == StateReady:
		node.State = StateStarting
	}
	node.Error = cmp.Or(node.Error, r.Impaired)
	return node
}
