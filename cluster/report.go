package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/version"
)

const reportService = "cluster/report"

// reporter tells the other nodes how this one is doing, and makes a Status of all their reports.
type reporter struct {
	*base
	health *Health
	groups *Directory
}

// report is what one node says of itself.
type report struct {
	Node     string
	Seed     string
	Version  string
	Level    int
	Draining bool
	Full     bool
	Starting bool
	Dissents []nodeinfo.Dissent
	// ClockSkew is set even if it does not impair the node.
	ClockSkew time.Duration
	Impaired  string          // why it should not lead
	Replicas  []ReplicaStatus // by group
	// Followers has, for each group that the node leads, its view of the other servers.
	Followers map[int][]followerReport

	err error // why the node did not answer
}

type followerReport struct {
	ID       string
	CaughtUp bool
}

func (r *reporter) report() report {
	own := report{
		Node: r.mesh.Self(), Seed: r.dir.State().Seed, Version: version.String(), Level: fsm.Level,
		Draining: r.health.Draining(), Full: r.space.Full(), Starting: r.config.Serving != nil && !r.config.Serving(),
		Dissents: r.health.Dissents(), ClockSkew: r.clock.Status().Skew, Followers: map[int][]followerReport{},
	}
	if err := r.health.Impairment(); err != nil {
		own.Impaired = err.Error()
	}
	for _, g := range r.groups.All() {
		status := g.replica().Status()
		own.Replicas = append(own.Replicas, r.describe(g, status))
		for _, follower := range status.Followers {
			own.Followers[g.index] = append(own.Followers[g.index], followerReport{ID: string(follower.ID), CaughtUp: follower.CaughtUp})
		}
	}
	return own
}

func (r *reporter) describe(g *Group, s replica.Status) ReplicaStatus {
	described := ReplicaStatus{
		Node: r.mesh.Self(), ID: string(s.ID), Role: s.Role, Error: s.Failure,
		Voter: slices.Contains(g.replica().Voters(), s.ID),
		Term:  s.Term, LastIndex: s.LastIndex, CommitIndex: s.CommitIndex, AppliedIndex: s.AppliedIndex, CheckpointIndex: s.CheckpointIndex,
		ConfirmOffset: int64(s.ConfirmOffset), SnapshotsInstalled: int64(s.SnapshotsInstalled),
		DamagedBytes: g.FSM().Store().Health().DamagedBytes, CatchUp: (*Progress)(s.CatchUp),
	}
	if !r.space.Stuck() || g.FSM().Readable() {
		described.Level, described.ClockAheadSeconds = g.FSM().Level(), int64(g.ClockAhead().Seconds())
	}
	if retention := g.retention.Load(); retention != nil {
		described.Dropped = (*retention).Dropped()
	}
	return described
}

// askForReport returns a node's report, with err set if it has not answered within a second.
func (b *base) askForReport(ctx context.Context, node string) report {
	r, err := peer.Probe[report](ctx, b.mesh.To(node), reportService)
	r.Node, r.err = node, err
	return r
}

func (b *base) gatherReports(ctx context.Context, nodes []string) []report {
	return loop.Parallel(nodes, func(_ int, node string) report { return b.askForReport(ctx, node) })
}
