package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/cluster/internal/space"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/store"
)

const spaceService = "cluster/room"

// Capacity judges the disks of the whole cluster, of which a majority must have space.
type Capacity struct {
	*base
	groups  *Directory
	members *Members

	trouble loop.Notice // only followWhileFull uses it
}

// CheckSpace returns why no message should be added now, or nil.
func (c *Capacity) CheckSpace() error {
	v := c.members.latest.Load()
	if v.noSpace != nil {
		return v.noSpace
	}
	// What is on its way will be written twice, and each other node may have as much on its way.
	coming := 2 * c.space.Proposed() * int64(len(v.peers))
	if coming > 0 && !c.space.Full() && coming > c.space.Free()-c.space.Reserve()/2 {
		return fmt.Errorf("the disk of node %s has room only for the messages that are on their way; try again", c.mesh.Self())
	}
	return nil
}

// HasSpaceToDeliver reports whether due timers may be copied to their queues. They may use most of the
// reserve, since only their delivery frees the segments that they wait in.
func (c *Capacity) HasSpaceToDeliver() bool {
	return c.CheckSpace() == nil || c.space.Free()-2*c.space.Proposed() > c.space.Reserve()/4
}

// HasSpaceToCopy reports whether the last of the reserve can take a copy that may free a segment.
func (c *Capacity) HasSpaceToCopy(bytes int) bool {
	return c.CheckSpace() == nil || c.space.Free()-2*(c.space.Proposed()+int64(bytes)) > c.space.BytesToRun()
}

// checkGroupsHaveSpace fails if some group needs a full voter for its majority.
func checkGroupsHaveSpace(groups []*Group, v *view) error {
	if !slices.ContainsFunc(v.peers, func(p nodeinfo.Peer) bool { return p.Full }) {
		return nil
	}
	for _, g := range groups {
		var voters []nodeinfo.Peer
		for _, id := range g.replica().Voters() {
			voters = append(voters, v.peer(id.Node()))
		}
		if voters == nil { // an empty replica
			voters = v.peers
		}
		if err := checkMajorityHasSpace(voters); err != nil {
			return err
		}
	}
	return nil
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
	// Logs has what each group's CommitLog spans.
	Logs []store.Range
}

func (c *Capacity) report(context.Context, peer.None) (spaceReport, error) {
	shortfall, err := c.space.Shortfall()
	r := spaceReport{Shortfall: shortfall, Follows: !c.space.Closed()}
	for _, g := range c.groups.All() {
		messages := g.FSM().Store()
		r.Logs = append(r.Logs, store.Range{From: messages.MinOffset(), To: messages.ConfirmOffset()})
	}
	return r, err
}

// gather returns a report for each member, within a second.
func (c *Capacity) gather(ctx context.Context) []spaceReport {
	return loop.Parallel(c.members.Peers(), func(_ int, p nodeinfo.Peer) (r spaceReport) {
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

// Shortfall returns how many bytes every node would have to free for a majority of them to be a
// comfortable distance above their reserves, or 0 while a majority is. It asks the other nodes, for up
// to a second. One that is down or silent counts as having space, so that nothing is deleted on a guess.
// Space that an Expire frees stops counting once the replicas have unlinked it.
func (c *Capacity) Shortfall(ctx context.Context) int64 {
	return commonShortfall(c.gather(ctx), c.groups.voters())
}

// commonShortfall needs the voters to be short, and the members too. So one disk decides nothing either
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

// followWhileFull decides whether a full node takes entries, and notices when one that was full has caught up.
func (c *Capacity) followWhileFull(ctx context.Context) {
	if c.space.Full() {
		reports := c.gather(ctx)
		lacking, err := c.dropExpired(reports)
		c.trouble.Report(c.log, slog.LevelWarn, "cannot remove expired files", err)
		v := c.members.latest.Load()
		stopped := v.noSpace != nil && time.Since(v.noSpaceSince) >= space.SendsStopWithin
		c.space.KeepFollowing(stopped && lacking <= allowance(c.space.Free(), !c.space.Closed(), reports))
	}
	if c.space.TrackLag(func() bool { return c.hasCaughtUp(ctx) }) {
		c.loops.AnnounceChange()
	}
}

// allowance is how much a full node may lack and still follow. That is written twice, and should leave half
// of the free space. But if the others are no majority, nothing can expire without it, so it may use all.
func allowance(free int64, follows bool, reports []spaceReport) int64 {
	others := 0
	for _, r := range reports {
		if r.Follows {
			others++
		}
	}
	if follows {
		others-- // its own report
	}
	if 2*others > len(reports) {
		return free / 4
	}
	return free
}

// dropExpired removes what has expired on the nodes that are further on, and returns the bytes of
// CommitLog that this node lacks of the rest.
func (c *Capacity) dropExpired(reports []spaceReport) (lacking int64, err error) {
	for _, g := range c.groups.All() {
		var target store.Checkpoint
		for _, r := range reports {
			if g.index < len(r.Logs) {
				target.MinOffset = max(target.MinOffset, r.Logs[g.index].From)
				target.ConfirmOffset = max(target.ConfirmOffset, r.Logs[g.index].To)
			}
		}
		messages := g.FSM().Store()
		err = errors.Join(err, messages.Abandon(target.MinOffset))
		from, to := messages.Missing(target)
		lacking += int64(to - from)
	}
	return lacking, err
}

func (c *Capacity) hasCaughtUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, caughtUpWithin)
	defer cancel()
	return every(c.groups.All(), func(g *Group) bool { return g.replica().Barrier(ctx) == nil })
}
