package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
)

// addGroup founds one more group on all members, and returns its name once each serves it.
func (e *rosterEditor) addGroup(ctx context.Context, name string) (string, error) {
	var index int
	err := e.change(ctx, func(r *fsm.Roster) (err error) {
		index = len(r.Groups)
		if name, err = nameGroup(r.Groups, name); err != nil {
			return err
		}
		reports, err := e.reportsOfAll(ctx, *r)
		if err != nil {
			return err
		}
		group := fsm.RosterGroup{Name: name}
		for _, report := range reports {
			group.Founders = append(group.Founders, report.Seed)
		}
		r.Groups = append(r.Groups, group)
		return nil
	})
	if err != nil {
		return "", err
	}
	if err := e.loops.Await(ctx, func() bool {
		return every(e.roster.Current().Names(), func(node string) bool { return e.readiness.ask(ctx, node, requirements{Groups: []int{index}}) == nil })
	}); err != nil {
		return "", fmt.Errorf("%s was added, and not every node serves it yet: %w", name, err)
	}
	return name, nil
}

// nameGroup checks the name wanted for one more group, or chooses one.
func nameGroup(groups []fsm.RosterGroup, name string) (string, error) {
	taken := func(name string) bool {
		return slices.ContainsFunc(groups, func(g fsm.RosterGroup) bool { return g.Name == name })
	}
	switch {
	case len(groups) >= MaxGroups:
		return "", fmt.Errorf("a cluster has at most %d groups", MaxGroups)
	case taken(name):
		return "", fmt.Errorf("there is already a group %q", name)
	}
	for i := 0; name == ""; i++ {
		if candidate := defaultBrokerName((len(groups) + i) % MaxGroups); !taken(candidate) {
			name = candidate
		}
	}
	return name, checkName("broker", name)
}

// Upgrade is the outcome of Admin.Upgrade.
type Upgrade struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// upgrade raises the feature level to what the members' binaries support, and returns once every group has it.
func (e *rosterEditor) upgrade(ctx context.Context, _ peer.None) (u Upgrade, err error) {
	err = e.change(ctx, func(r *fsm.Roster) error {
		reports, err := e.reportsOfAll(ctx, *r)
		if err != nil {
			return err
		}
		byLevel := func(a, b report) int { return a.Level - b.Level }
		oldest, newest := slices.MinFunc(reports, byLevel), slices.MaxFunc(reports, byLevel)
		if oldest.Level < newest.Level {
			return fmt.Errorf("refused: %s supports feature level %d, but %s only %d; first run the new raftmq on every node",
				newest.Node, newest.Level, oldest.Node, oldest.Level)
		}
		if u = (Upgrade{From: r.Level, To: max(r.Level, oldest.Level)}); u.From == u.To {
			return errUnchanged
		}
		r.Level = u.To
		return nil
	})
	if err != nil {
		return u, err
	}
	if err := e.loops.Await(ctx, func() bool { return every(e.groups.All(), func(g *Group) bool { return g.FSM().Level() >= u.To }) }); err != nil {
		return u, fmt.Errorf("the cluster is committed to feature level %d, and not every group has it yet: %w", u.To, err)
	}
	return u, nil
}

// reportsOfAll returns a report from each member, for a change that concerns them all.
func (e *rosterEditor) reportsOfAll(ctx context.Context, roster fsm.Roster) ([]report, error) {
	reports := e.gatherReports(ctx, roster.Names())
	for i, r := range reports {
		if roster.Nodes[i].Leaving {
			return nil, fmt.Errorf("refused: %s is being removed; try again once that is done", r.Node)
		}
		if r.err != nil {
			return nil, fmt.Errorf("refused: every member must be running, and %s does not answer (%w); start it or remove it", r.Node, r.err)
		}
	}
	return reports, nil
}
