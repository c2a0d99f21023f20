package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/store"
)

const spaceService = "cluster/room"

// Capacity judges the disks of each group, of which a majority must have space.
type Capacity struct {
	*base
	groups  *Directory
	members *Members

	trouble loop.Notice // only followWhileFull uses it
}

// CheckSpace returns why no message should be added now to a group that this node holds, or nil.
func (c *Capacity) CheckSpace(group int) error {
	v := c.members.latest.Load()
	if short, is := v.noSpace[group]; is {
		return short.reason
	}
	// What is on its way will be written twice, and each other holder may have as much on its way.
	if proposed := c.space.Proposed(); proposed > 0 && !c.space.Full() {
		roster, holders := c.roster.Current(), len(v.peers)
		if roster.Placed() {
			holders = len(roster.Groups[group].Placement.Holders)
		}
		if 2*proposed*int64(holders) > c.space.Free()-c.space.Reserve()/2 {
			return fmt.Errorf("the disk of node %s has room only for the messages that are on their way; try again", c.mesh.Self())
		}
	}
	return nil
}

// HasSpaceToDeliver reports whether due timers may be copied to their queues. They may use most of the
// reserve, since only their delivery frees the segments that they wait in.
func (c *Capacity) HasSpaceToDeliver(group int) bool {
	return c.CheckSpace(group) == nil || c.space.Free()-2*c.space.Proposed() > c.space.Reserve()/4
}

// HasSpaceToCopy reports whether the last of the reserve can take a copy that may free a segment.
func (c *Capacity) HasSpaceToCopy(group, bytes int) bool {
	return c.CheckSpace(group) == nil || c.space.Free()-2*(c.space.Proposed()+int64(bytes)) > c.space.BytesToRun()
}

// checkGroupHasSpace fails if a group needs a full voter for its majority.
func checkGroupHasSpace(g *Group, v *view) error {
	if !slices.ContainsFunc(v.peers, func(p nodeinfo.Peer) bool { return p.Full }) {
		return nil
	}
	var voters []nodeinfo.Peer
	for _, id := range g.replica().Voters() {
		voters = append(voters, v.peer(id.Node()))
	}
	if voters == nil { // an empty replica
		for _, node := range g.placement().Holders {
			voters = append(voters, v.peer(node))
		}
	}
	return checkMajorityHasSpace(voters)
}

func checkMajorityHasSpace(voters []nodeinfo.Peer) error {
	var full, down []string
	for _, p := range voters {
		if p.Full {
			full = append(full, p.Name)
		} else if !p.Alive {
			down = append(down, p.Name)
		}
	}
	if len(full) == 0 || 2*(len(full)+len(down)) < len(voters) {
		return nil
	}
	reason := "the disk of node " + full[0] + " is"
	if len(full) > 1 {
		reason = "the disks of nodes " + strings.Join(full, ", ") + " are"
	}
	reason += " nearly full (--min-free-disk)"
	if len(down) > 0 {
		reason += " and there is no word from " + strings.Join(down, ", ")
	}
	return fmt.Errorf("%s; free some space there or shorten the retention, and sending resumes", reason)
}

// spaceReport is what a node says of its disk.
type spaceReport struct {
	node string

	Shortfall int64
	// Follows says that it takes entries.
	Follows bool
	// Logs has what each group's CommitLog spans, by its index.
	Logs []store.Range
}

func (c *Capacity) report(context.Context, peer.None) (spaceReport, error) {
	shortfall, err := c.space.Shortfall()
	r := spaceReport{Shortfall: shortfall, Follows: !c.space.Closed()}
	for _, g := range c.groups.All() {
		messages := g.FSM().Store()
		r.Logs = append(r.Logs, make([]store.Range, g.index-len(r.Logs))...)
		r.Logs = append(r.Logs, store.Range{From: messages.MinOffset(), To: messages.ConfirmOffset()})
	}
	return r, err
}

// gather returns a report for each member that shares a group with this node, within a second.
func (c *Capacity) gather(ctx context.Context) []spaceReport {
	sharing := map[string]bool{}
	for _, g := range c.groups.All() {
		for _, node := range g.placement().Holders {
			sharing[node] = true
		}
	}
	peers := slices.DeleteFunc(slices.Clone(c.members.Peers()), func(p nodeinfo.Peer) bool { return !sharing[p.Name] })
	return loop.Parallel(peers, func(_ int, p nodeinfo.Peer) (r spaceReport) {
		if p.Alive {
			var err error
			if r, err = peer.Probe[spaceReport](ctx, c.mesh.To(p.Name), spaceService); err != nil && p.Full {
				r.Shortfall = 1 // gossip does not say by how much
			}
		}
		r.node = p.Name
		return r
	})
}

func ofHolders(g *Group, reports []spaceReport) []spaceReport {
	placement := g.placement()
	return slices.DeleteFunc(slices.Clone(reports), func(r spaceReport) bool { return !placement.Serves(r.node) })
}

// Shortage returns how many bytes every holder of a group would have to free for a majority of them to be a comfortable
// distance above their reserves, or 0 while a majority is. With it come the indexes of the groups that are short too and have a
// replica on one of those short disks, its own included. It asks the nodes that share a group with this one, for up to a second.
// Any other, and one that is down or silent, counts as having space, so that nothing is deleted on a guess. Space that an Expire
// frees stops counting once the replicas have unlinked it.
func (c *Capacity) Shortage(ctx context.Context, index int) (bytes int64, groups []int) {
	roster, byNode := c.roster.Current(), map[string]int64{}
	for _, r := range c.gather(ctx) {
		byNode[r.node] = r.Shortfall
	}
	return shortageOf(index, roster, byNode, func(index int) []string {
		if g := c.groups.held(index); g != nil {
			return g.votingNodes()
		}
		return roster.PlacementOf(index).Holders
	})
}

func shortageOf(index int, roster fsm.Roster, byNode map[string]int64, voters func(index int) []string) (bytes int64, groups []int) {
	shortfall := func(index int) int64 {
		var reports []spaceReport
		for _, node := range roster.PlacementOf(index).Holders {
			reports = append(reports, spaceReport{node: node, Shortfall: byNode[node]})
		}
		return commonShortfall(reports, voters(index))
	}
	short := slices.DeleteFunc(slices.Clone(roster.PlacementOf(index).Holders), func(node string) bool { return byNode[node] == 0 })
	for _, other := range roster.Active() {
		if slices.ContainsFunc(short, roster.PlacementOf(other).Serves) && shortfall(other) > 0 {
			groups = append(groups, other)
		}
	}
	return shortfall(index), groups
}

// commonShortfall needs the voters to be short, and the holders too. So one disk decides nothing either
// while it is joining without a vote, or while another node has lost its own to be rebuilt.
func commonShortfall(reports []spaceReport, voters []string) int64 {
	var ofMembers, ofVoters []int64
	for _, r := range reports {
		if ofMembers = append(ofMembers, r.Shortfall); slices.Contains(voters, r.node) {
			ofVoters = append(ofVoters, r.Shortfall)
		}
	}
	if len(ofVoters) == 0 {
		return 0
	}
	slices.Sort(ofMembers)
	slices.Sort(ofVoters)
	return min(ofMembers[len(ofMembers)/2], ofVoters[len(ofVoters)/2])
}
