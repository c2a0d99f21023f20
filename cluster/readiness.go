package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/replica"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
)

const (
	readinessService = "cluster/fitness"

	// caughtUpWithin defines "caught up": the node applies, within this time, all that was committed when it was asked.
	caughtUpWithin = 1500 * time.Millisecond
	// majorityTimeout is how long a change waits for a node that is still catching up, before it is refused.
	majorityTimeout = 3 * time.Second
)

// readiness checks that a node can be counted on, before it is given a vote or a leadership, or
// another is taken away.
type readiness struct {
	*base
	health *Health
	groups *Directory
}

// requirements are what a node is asked to show.
type requirements struct {
	Groups      []int      // it has caught up in each of these
	Server      replica.ID // if set, it is still this server in them
	NotDraining bool       `json:"Stays"`
	NotImpaired bool       `json:"Leads"`
	Roster      uint64     // it has followed the roster up to this version
	Pin         string     // it is to keep the leadership of this group, which it is about to be given
}

func (r *readiness) ask(ctx context.Context, node string, need requirements) error {
	ctx, cancel := context.WithTimeout(ctx, caughtUpWithin+peer.ProbeTimeout/2)
	defer cancel()
	return r.mesh.To(node).Do(ctx, readinessService, need)
}

func (r *readiness) prove(ctx context.Context, need requirements) error {
	if need.NotDraining && r.health.Draining() {
		return fmt.Errorf("%s is draining", r.mesh.Self())
	}
	if err := r.health.Impairment(); err != nil && (need.NotImpaired || r.space.Hangs()) {
		return fmt.Errorf("%s is impaired: %w", r.mesh.Self(), err)
	}
	ctx, cancel := context.WithTimeout(ctx, caughtUpWithin)
	defer cancel()
	if err := r.groups.awaitVersion(ctx, need.Roster); err != nil {
		return err
	}
	var barriers errgroup.Group
	for _, index := range need.Groups {
		barriers.Go(func() error {
			g, err := r.groups.at(index)
			if err != nil {
				return err
			}
			local := g.replica()
			if local.Barrier(ctx) != nil || need.Server != "" && need.Server != local.ID() {
				return fmt.Errorf("%s has not caught up in %s", r.mesh.Self(), g.name)
			}
			if need.Pin == g.name {
				g.pinnedTerm.Store(local.Status().Term + 1)
			}
			return nil
		})
	}
	return barriers.Wait()
}

// awaitMembers returns once each member has followed this node's roster, or is found to be down or behind.
// Those need not hold up anything: they follow it when they catch up.
func (r *readiness) awaitMembers(ctx context.Context) {
	roster := r.roster.Current()
	loop.Parallel(roster.Names(), func(_ int, node string) error { return r.ask(ctx, node, requirements{Roster: roster.Version}) })
}

// absence is a way for a node to stop counting.
type absence int

const (
	stopped absence = iota // it stays a voter, and is silent
	removed                // it is no voter any more
)

// awaitMajority repeats checkMajority for a while, and returns its last refusal.
func (r *readiness) awaitMajority(ctx context.Context, name string, how absence) error {
	return r.loops.Retry(ctx, majorityTimeout, func() error { return r.checkMajority(ctx, name, how) })
}

// checkMajority fails, with the reason, if some group could not commit without the named node.
// Nodes that are behind or draining count as absent too.
func (r *readiness) checkMajority(ctx context.Context, name string, how absence) error {
	roster := r.roster.Current()
	voting, asked := map[int][]string{}, map[string][]int{}
	for _, index := range indexes(roster) {
		if voters := r.voters(roster, index); slices.Contains(voters, name) || !roster.Placed() {
			voting[index] = voters
			for _, node := range voters {
				asked[node] = append(asked[node], index)
			}
		}
	}
	others := slices.DeleteFunc(roster.Names(), func(other string) bool { return other == name || asked[other] == nil })
	answers := loop.Parallel(others, func(_ int, other string) error {
		return r.ask(ctx, other, requirements{Groups: asked[other], NotDraining: true})
	})
	order := slices.Sorted(maps.Keys(voting))
	if len(order) > 1 && order[0] == fsm.MetadataIndex { // a refusal had better name a group that the operator knows
		order = append(order[1:], order[0])
	}
	for _, index := range order {
		voters, working := 0, 0
		var reasons []string
		for _, node := range voting[index] {
			member := roster.Node(node)
			if how == removed && (node == name || member == nil || member.Leaving) {
				continue
			}
			voters++
			switch i := slices.Index(others, node); {
			case i < 0:
			case answers[i] != nil:
				reasons = append(reasons, fmt.Sprintf("; %s does not count (%v)", node, answers[i]))
			default:
				working++
			}
		}
		if 2*working <= voters {
			return fmt.Errorf("without %s, %s would have %d working voters of %d, and a majority is %d%s",
				name, roster.Group(index).Name, working, voters, voters/2+1, strings.Join(reasons, ""))
		}
	}
	return nil
}

// voters returns the node of each of a group's voters. Without a replica of it, this node goes by its holders.
func (r *readiness) voters(roster fsm.Roster, index int) (nodes []string) {
	g := r.groups.held(index)
	if placement := roster.PlacementOf(index); g == nil || !g.isMetadata() && !placement.Serves(r.config.Name) {
		return placement.Holders
	}
	for _, id := range g.replica().Voters() {
		nodes = append(nodes, id.Node())
	}
	return nodes
}
