package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/settings"
)

// surveyor gathers what the planner needs to know of the cluster.
type surveyor struct {
	*base
	groups  *Directory
	members *Members
}

// placementSettings returns those in force, with no default left open.
func (d *Directory) placementSettings() Placement {
	p, roster := d.config.Placement, d.roster.Current()
	if metadata := d.metadata.group(); metadata != nil {
		if table := metadata.FSM().Settings(); table.Version > 0 {
			values := settings.Defaults().With(table.InForce(roster.Names()))
			p = Placement{values.Replicas, values.HealAfter, values.MoveRate}
		}
	}
	if p.Replicas == 0 && (roster.AllCopies || !roster.Placed()) {
		p.Replicas = settings.AllReplicas
	}
	return Placement{cmp.Or(p.Replicas, settings.DefaultReplicas), p.HealAfter, cmp.Or(p.MoveRate, settings.Defaults().MoveRate)}
}

// survey asks every member, for up to a second. Its reports are in the order of the roster's nodes.
func (s *surveyor) survey(ctx context.Context, roster fsm.Roster) (placement.Cluster, []report) {
	reports, v, wanted := s.gatherReports(ctx, roster.Names()), s.members.latest.Load(), s.groups.placementSettings()
	c := placement.Cluster{Metadata: roster.Metadata.Placement, Copies: wanted.Replicas, SegmentBytes: roster.SegmentBytes}
	for i, r := range reports {
		member := roster.Nodes[i]
		if r.err == nil {
			member.Zone = r.Zone
		}
		failing := slices.ContainsFunc(roster.Active(), r.hasFailed)
		longOut, longBroken := v.outages[member.Name].lasts(wanted.HealAfter), wanted.HealAfter > 0 && max(r.HangsFor, r.FailedFor) >= wanted.HealAfter
		c.Nodes = append(c.Nodes, placement.Node{
			Name: member.Name, Zone: member.Zone, Leaving: member.Leaving, Size: r.Size, Free: r.Free, Reserve: r.Reserve,
			Down: r.err != nil || r.Hangs, Lost: longOut && r.err != nil || longBroken, Unsteady: longOut,
			Unfit: r.Draining || r.Impaired != "" || r.Full || failing || longOut || longBroken, Full: r.Full,
		})
	}
	for _, index := range roster.Active() {
		group := placement.Group{Index: index, Name: roster.Groups[index].Name, Placement: roster.PlacementOf(index)}
		group.Bytes = groupBytes(group.Placement, index, reports)
		group.ArrivalFailed = slices.ContainsFunc(reports, func(r report) bool { return r.Node == group.Arriving && r.hasFailed(index) })
		c.Groups = append(c.Groups, group)
	}
	return c, reports
}

// groupBytes returns the size of the holder's replica that is furthest on.
func groupBytes(p fsm.Placement, index int, reports []report) int64 {
	var furthest ReplicaStatus
	for _, r := range reports {
		if replica := r.replica(index); replica != nil && p.Serves(r.Node) && replica.AppliedIndex > furthest.AppliedIndex {
			furthest = *replica
		}
	}
	return furthest.Bytes
}

// Plan says which replicas move, and why.
type Plan struct {
	// Replicas is how many each group is to have.
	Replicas int  `json:"replicas"`
	Paused   bool `json:"paused"`
	// Underway have begun, and Moves are due after them.
	Underway []Move `json:"underway"`
	Moves    []Move `json:"moves"`
	// Obstacles are moves that are due and cannot be made, and Advice is what only an operator can improve.
	Obstacles []string      `json:"obstacles"`
	Advice    []string      `json:"advice"`
	Nodes     []PlannedNode `json:"nodes"`
}

// Settled reports whether no move is under way, due or held up.
func (p Plan) Settled() bool { return len(p.Underway)+len(p.Moves)+len(p.Obstacles) == 0 }

// Move adds a replica of a group, drops one, or does first the one and then the other.
type Move struct {
	Group  string `json:"group"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Reason string `json:"reason"`
	Progress
}

// PlannedNode is what a node holds now, and once all moves have ended.
type PlannedNode struct {
	Name          string `json:"name"`
	Zone          string `json:"zone,omitempty"`
	Replicas      int    `json:"replicas"`
	Bytes         int64  `json:"bytes"`
	ReplicasAfter int    `json:"replicasAfter"`
	BytesAfter    int64  `json:"bytesAfter"`
}

// describeMove returns a group's move that is under way, or nil.
func describeMove(roster fsm.Roster, index int, reports []report) *Move {
	p := roster.PlacementOf(index)
	if !p.Moving() {
		return nil
	}
	move := &Move{Group: roster.Group(index).Name, From: cmp.Or(p.Replaces, p.Leaving), To: p.Arriving, Reason: p.Reason}
	for _, r := range reports {
		if r.Node != p.Arriving {
			continue
		}
		move.TotalBytes = groupBytes(p, index, reports)
		if replica := r.replica(index); replica != nil && replica.CatchUp != nil {
			move.DoneBytes = max(move.TotalBytes-(replica.CatchUp.TotalBytes-replica.CatchUp.DoneBytes), 0)
		} else if replica != nil {
			move.DoneBytes = min(replica.Bytes, move.TotalBytes)
		}
	}
	return move
}

func (s *surveyor) plan(ctx context.Context, _ peer.None) (Plan, error) {
	roster, err := s.groups.metadata.latestRoster(ctx)
	if err != nil {
		return Plan{}, fmt.Errorf("%s cannot reach a majority of %s, so nothing moves: %w", s.mesh.Self(), s.groups.metadata.Name(), err)
	}
	if !roster.HasDirectory() {
		return Plan{}, fmt.Errorf("every node holds every group, so nothing moves: %w", fsm.ErrLevelTooLow)
	}
	c, reports := s.survey(ctx, roster)
	made := placement.Make(c)
	plan := Plan{Replicas: min(c.Copies, len(c.Nodes)), Paused: roster.Paused, Underway: []Move{}, Moves: []Move{}, Obstacles: []string{}, Advice: advise(c)}
	nodes := map[string]*PlannedNode{"": {}}
	plan.Nodes = make([]PlannedNode, len(c.Nodes))
	for i, n := range c.Nodes {
		plan.Nodes[i], nodes[n.Name] = PlannedNode{Name: n.Name, Zone: n.Zone}, &plan.Nodes[i]
	}
	bytes := map[int]int64{}
	shift := func(index int, from, to string) {
		if size, hasMessages := bytes[index]; hasMessages {
			nodes[from].ReplicasAfter, nodes[from].BytesAfter = nodes[from].ReplicasAfter-1, nodes[from].BytesAfter-size
			nodes[to].ReplicasAfter, nodes[to].BytesAfter = nodes[to].ReplicasAfter+1, nodes[to].BytesAfter+size
		}
	}
	for _, g := range c.Groups {
		bytes[g.Index] = g.Bytes
		for _, holder := range g.Holders {
			nodes[holder].Replicas, nodes[holder].Bytes = nodes[holder].Replicas+1, nodes[holder].Bytes+g.Bytes
			shift(g.Index, "", holder)
		}
		shift(g.Index, g.Replaces, g.Arriving)
	}
	for _, index := range indexes(roster) {
		if move := describeMove(roster, index, reports); move != nil {
			plan.Underway = append(plan.Underway, *move)
		}
	}
	for _, m := range made.Moves {
		plan.Moves = append(plan.Moves, Move{roster.Group(m.Group).Name, m.From, m.To, m.Reason, Progress{TotalBytes: m.Bytes}})
		shift(m.Group, m.From, m.To)
	}
	for _, o := range made.Obstacles {
		plan.Obstacles = append(plan.Obstacles, roster.Group(o.Group).Name+": "+o.Reason)
	}
	for _, n := range c.Nodes {
		if !n.Down && !n.Leaving && n.Unsteady {
			plan.Obstacles = append(plan.Obstacles, n.Name+" has been down for long, and is given nothing until it has run for a while")
		}
	}
	return plan, nil
}

// evenShare is how many replicas a node needs for the disks to be levelled well.
const evenShare = 3

func advise(c placement.Cluster) []string {
	advice, nodes := []string{}, len(c.Nodes)
	if c.Copies == settings.AllReplicas && nodes > settings.DefaultReplicas {
		advice = append(advice, "every node holds every group, so more nodes add no room; see `raftmq config set replicas 3`")
	}
	if replicas := len(c.Groups) * c.Copies; c.Copies < nodes && (replicas < nodes || replicas < evenShare*nodes && replicas%nodes != 0) {
		advice = append(advice, fmt.Sprintf("%d replicas cannot be shared evenly by %d nodes; add groups with `raftmq cluster add-group`, and topics to them with `raftmq topic update --broker`",
			replicas, nodes))
	}
	return advice
}
