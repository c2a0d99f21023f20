package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/store"
)

const (
	roomService = "cluster/room"
	// countedBytes is the size from which a command counts against the room that is left.
	countedBytes = 4 << 10
	// unknownLingers is how long a command still counts after its proposer has given up on it.
	unknownLingers = 5 * time.Second
)

// CheckRoom returns why no message should be added now, or nil. A majority with room is enough.
func (n *Node) CheckRoom() error {
	v, s := n.view.Load(), &n.space
	if v.noRoom != nil {
		return v.noRoom
	}
	// What is on its way will be written twice, and each other node may have as much on its way.
	coming := 2 * s.proposed.Load() * int64(len(v.peers))
	if coming > 0 && !s.full.Load() && coming > s.free.Load()-n.Reserve()/2 {
		return fmt.Errorf("the disk of node %s has room only for the messages that are on their way; try again", n.Name())
	}
	return nil
}

// HasRoomToDeliver reports whether due timers may be copied to their queues. They may use most of the
// reserve, since only their delivery frees the segments that they wait in.
func (n *Node) HasRoomToDeliver() bool {
	return n.CheckRoom() == nil || n.space.free.Load()-2*n.space.proposed.Load() > n.Reserve()/4
}

// HasRoomToCopy reports whether the last of the reserve can take a copy that may free a segment.
func (n *Node) HasRoomToCopy(bytes int) bool {
	return n.CheckRoom() == nil || n.space.free.Load()-2*(n.space.proposed.Load()+int64(bytes)) > n.bytesToRun()
}

// count has a command count as on its way until its outcome is known.
func (s *space) count(command []byte, done func([]byte, error)) func([]byte, error) {
	size := int64(len(command))
	if size < countedBytes {
		return done
	}
	s.proposed.Add(size)
	return func(result []byte, err error) {
		if errors.Is(err, ErrUnknown) {
			time.AfterFunc(unknownLingers, func() { s.proposed.Add(-size) })
		} else {
			s.proposed.Add(-size)
		}
		done(result, err)
	}
}

// noRoom fails if some group needs a full voter for its majority.
func (n *Node) noRoom(v *view) error {
	if !slices.ContainsFunc(v.peers, func(p Peer) bool { return p.Full }) {
		return nil
	}
	for _, g := range n.Groups() {
		var voters []Peer
		for _, server := range g.replica().Servers() {
			if server.Voter {
				voters = append(voters, v.peer(server.ID.Node()))
			}
		}
		if voters == nil { // an empty replica
			voters = v.peers
		}
		if err := checkMajorityHasRoom(voters); err != nil {
			return err
		}
	}
	return nil
}

func checkMajorityHasRoom(voters []Peer) error {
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

// roomReport is what a node says of its disk.
type roomReport struct {
	node string

	Shortfall int64
	// Follows says that it takes entries.
	Follows bool
	// Logs has what each group's CommitLog spans.
	Logs []store.Range
}

func (n *Node) reportRoom(context.Context, none) (roomReport, error) {
	free, _, err := n.Disk()
	r := roomReport{Shortfall: shortfallOf(free, n.Reserve(), n.space.volume.Load()), Follows: !n.space.Closed()}
	for _, g := range n.Groups() {
		messages := g.FSM().Store()
		r.Logs = append(r.Logs, store.Range{From: messages.MinOffset(), To: messages.ConfirmOffset()})
	}
	return r, err
}

// shortfallOf counts from half a reserve above the reserve, which is above where a full node has room
// again. A node without a reserve is never full, and must still be relieved before its last block goes.
func shortfallOf(free, reserve, volume int64) int64 {
	return max(reserve-free+cmp.Or(reserve, fitReserve(volume))/2, 0)
}

// gatherRoom returns a report for each member, within a second.
func (n *Node) gatherRoom(ctx context.Context) []roomReport {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	peers := n.Peers()
	reports := make([]roomReport, len(peers))
	var calls sync.WaitGroup
	for i, p := range peers {
		if reports[i].node = p.Name; !p.Alive {
			continue
		}
		calls.Go(func() {
			r, err := peer.Ask[roomReport](ctx, n.relayOf(p.Name), roomService, none{})
			if err != nil && p.Full {
				r.Shortfall = 1 // its card does not say by how much
			}
			r.node = p.Name
			reports[i] = r
		})
	}
	calls.Wait()
	return reports
}

// Shortfall returns how many bytes every node would have to free for a majority of them to be a
// comfortable distance above their reserves, or 0 while a majority is. It asks the other nodes, for up
// to a second. One that is down or silent counts as having room, so that nothing is deleted on a guess.
// Space that an Expire frees stops counting once the replicas have unlinked it.
func (n *Node) Shortfall(ctx context.Context) int64 {
	return commonShortfall(n.gatherRoom(ctx), n.witnesses())
}

// commonShortfall needs the voters to be short, and the members too. So one disk decides nothing either
// while it is joining without a vote, or while another node has lost its own to be rebuilt.
func commonShortfall(reports []roomReport, voters []string) int64 {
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
