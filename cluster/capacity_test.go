package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// noDiskIsThisLarge is a reserve that makes a node full.
const noDiskIsThisLarge = 1 << 60

func TestOnlyAMajorityCanBeShortOfSpace(t *testing.T) {
	t.Parallel()
	nodes := newFounders(t, 3, oneGroup)
	nodes[2].MinFreeBytes = noDiskIsThisLarge
	shortfall := func(n *testNode) int64 {
		bytes, _ := n.Capacity().Shortage(bounded(t), 0)
		return bytes
	}
	start(nodes...)
	for _, n := range nodes {
		eventually(t, "word of the full disk", func() error {
			if peers := n.members.Peers(); len(peers) != 3 || !peers[0].Alive || !peers[1].Alive || !peers[2].Full {
				return fmt.Errorf("%s sees %v", n.name(), peers)
			}
			return nil
		})
		require.Zero(t, shortfall(n))
	}

	nodes[1].stop()
	require.Zero(t, shortfall(nodes[0]), "a node that is down")
	nodes[1].MinFreeBytes = noDiskIsThisLarge / 4
	start(nodes[1])
	eventually(t, "the lesser of two shortfalls", func() error {
		if short := shortfall(nodes[0]); short < noDiskIsThisLarge/4 || short > noDiskIsThisLarge/2 {
			return fmt.Errorf("short of %d bytes", short)
		}
		return nil
	})
}

func TestOnlyGroupsOnItsShortDisksShareAShortage(t *testing.T) {
	roster := fsm.Roster{Metadata: fsm.RosterGroup{Name: fsm.MetadataName}}
	for _, holders := range []string{"a b C", "d e F", "C d e", "a d F", "b C F"} { // a capital has room
		roster.Groups = append(roster.Groups, fsm.RosterGroup{Placement: fsm.Placement{Holders: strings.Fields(holders)}})
	}
	bytes, groups := shortageOf(0, roster, map[string]int64{"a": 5, "b": 7, "d": 9, "e": 9}, func(index int) []string { return roster.PlacementOf(index).Holders })
	require.EqualValues(t, 5, bytes)
	require.Equal(t, []int{0, 3}, groups)
}

func TestANodeWithoutAVoteMakesNobodyShortOfSpace(t *testing.T) {
	// Each letter is a member: roomy or short, and a capital if it votes.
	for members, short := range map[string]bool{
		"S": true, "Rs": false, "Rss": false, "RRSs": false, "RSr": false, "RS": true, "RSS": true, "RSSr": true,
	} {
		var reports []spaceReport
		var voters []string
		for i, state := range members {
			r := spaceReport{node: fmt.Sprint("n", i)}
			if state == 'S' || state == 's' {
				r.Shortfall = 1
			}
			if reports = append(reports, r); state == 'S' || state == 'R' {
				voters = append(voters, r.node)
			}
		}
		require.Equal(t, short, commonShortfall(reports, voters) > 0, members)
	}
}

func TestSendsNeedAMajorityThatIsUpAndHasSpace(t *testing.T) {
	// Each letter is a voter: roomy, full or down.
	for voters, refused := range map[string]bool{
		"r": false, "f": true, "rf": true, "rrf": false, "rff": true, "rfd": true, "rdd": false, "rrrfd": false, "rrffd": true, "rrff": true,
	} {
		var peers []nodeinfo.Peer
		for i, state := range voters {
			peers = append(peers, nodeinfo.Peer{Name: fmt.Sprint("n", i), Alive: state != 'd', Full: state == 'f'})
		}
		require.Equal(t, refused, checkMajorityHasSpace(peers) != nil, voters)
	}
}

func TestAFullNodeUsesItsReserveOnlyIfItIsNeeded(t *testing.T) {
	yes, no := spaceReport{Follows: true}, spaceReport{}
	require.EqualValues(t, 25, allowance(100, false, []spaceReport{no, yes, yes}))
	require.EqualValues(t, 25, allowance(100, true, []spaceReport{yes, yes, yes}))
	require.EqualValues(t, 100, allowance(100, false, []spaceReport{no, no, yes}))
	require.EqualValues(t, 100, allowance(100, true, []spaceReport{yes, no, yes}))
}
