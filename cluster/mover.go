package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/placement"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

// How often the cluster is surveyed while nothing is known to have changed: with all nodes well, and otherwise.
const (
	calmSurveyInterval = 5 * time.Second
	surveyInterval     = 500 * time.Millisecond
)

// mover is the duty of the metadata's leader. It writes the planner's moves into the roster, from where each
// group's own leader carries them out.
type mover struct {
	*rosterEditor

	// surveyed describes the cluster at the last survey, and nextSurvey is when one is due even if it has not changed.
	surveyed   string
	nextSurvey time.Time
	blocked    loop.Notice
	// emptied has the nodes that linger, with when this one first saw them hold nothing.
	emptied map[string]time.Time
}

func (m *mover) step(ctx context.Context) {
	if !m.groups.metadata.IsLeader() {
		m.surveyed, m.emptied = "", nil
		return
	}
	err := cmp.Or(m.limitLingering(ctx), m.finishRemovals(ctx))
	switch roster := m.roster.Current(); {
	case roster.HasDirectory():
		if state := m.describe(roster); state != m.surveyed || time.Now().After(m.nextSurvey) {
			m.surveyed, m.nextSurvey = state, time.Now().Add(surveyInterval)
			err = cmp.Or(err, m.move(ctx, roster))
		} else if err == nil {
			return
		}
	case roster.Level >= fsm.PlacementLevel && !roster.Placed():
		err = cmp.Or(err, m.foundMetadata(ctx))
	}
	if ctx.Err() == nil {
		m.blocked.Report(m.log, slog.LevelWarn, "a change to the cluster has to wait", err)
	}
}

// maxLinger outlasts a drain. A node whose disk hangs could never say that it has ended.
const maxLinger = 45 * time.Second

// limitLingering lets a node go that holds nothing, and is down or takes too long over its clients.
func (m *mover) limitLingering(ctx context.Context) error {
	roster, before := m.roster.Current(), m.emptied
	m.emptied = map[string]time.Time{}
	for _, node := range roster.Nodes {
		if node.Lingers && !holdsAny(roster, node.Name) {
			m.emptied[node.Name] = cmp.Or(before[node.Name], time.Now())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.emptied)) {
		if time.Since(m.emptied[name]) >= maxLinger || !m.surveyor.members.latest.Load().peer(name).Alive {
			return m.endLingering(ctx, name)
		}
	}
	return nil
}

// describe returns a text that changes with whatever this node knows of the cluster without asking.
func (m *mover) describe(roster fsm.Roster) string {
	v := m.surveyor.members.latest.Load()
	text := fmt.Append(nil, roster.Version, m.groups.metadata.FSM().Settings().Version)
	for _, p := range v.peers {
		if !p.Alive || p.Draining || p.Full {
			text = fmt.Append(text, p.Name, p.Alive, p.Draining, p.Full)
		}
	}
	return string(text)
}

func (m *mover) move(ctx context.Context, roster fsm.Roster) error {
	c, _ := m.surveyor.survey(ctx, roster)
	var next map[int]fsm.Placement
	var obstacles []placement.Obstacle
	if !roster.Paused {
		next, obstacles = placement.Next(c)
	}
	rezoned := slices.ContainsFunc(c.Nodes, func(n placement.Node) bool { return roster.Node(n.Name).Zone != n.Zone })
	if len(next) > 0 || rezoned {
		return m.begin(ctx, roster.Version, c, next)
	}
	if !slices.ContainsFunc(c.Nodes, func(n placement.Node) bool { return n.Down && holdsAny(roster, n.Name) || n.Unfit }) {
		m.nextSurvey = time.Now().Add(calmSurveyInterval)
	}
	if len(obstacles) > 0 {
		return fmt.Errorf("%s: %s", roster.Group(obstacles[0].Group).Name, obstacles[0].Reason)
	}
	return nil
}

// begin commits the placements that were planned under a version of the roster, unless there is a later one.
func (m *mover) begin(ctx context.Context, version uint64, c placement.Cluster, next map[int]fsm.Placement) error {
	return m.change(ctx, func(r *fsm.Roster) error {
		if r.Version != version+1 || m.groups.placementSettings().Replicas != c.Copies {
			return errUnchanged
		}
		for _, n := range c.Nodes {
			r.Node(n.Name).Zone = n.Zone
		}
		for _, index := range slices.Sorted(maps.Keys(next)) {
			p := next[index]
			r.Group(index).Placement = p
			m.log.Info("moving a replica", "group", r.Group(index).Name, "from", cmp.Or(p.Replaces, p.Leaving), "to", p.Arriving, "reason", p.Reason)
		}
		return nil
	})
}
