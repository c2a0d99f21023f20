package founding

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/raftmq/raftmq/cluster/internal/datadir"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/disk"
)

// candidate is a Founder on a real directory, whose sight of the others and whose calls a test controls.
type candidate struct {
	Founder
	services peer.Services
	sees     []string
	attempts []gossip.JoinAttempt
}

func (c *candidate) Members() (members []gossip.Member) {
	for _, name := range c.sees {
		members = append(members, gossip.Member{Name: name, Info: gossip.Info{Founder: true}})
	}
	return members
}

func (c *candidate) JoinAttempts() []gossip.JoinAttempt { return c.attempts }

type world struct {
	nodes map[string]*candidate
	lost  sync.Map // "node service" to whether that node's answer is lost (true) or the request (false)
}

func newWorld(t require.TestingT, root string, names ...string) (*world, func()) {
	w := &world{nodes: map[string]*candidate{}}
	for _, name := range names {
		dir, err := datadir.Open(disk.OS{}, filepath.Join(root, name), name, name+"/seed")
		require.NoError(t, err)
		c := &candidate{sees: names}
		c.Dir, c.Gossip, c.Call = dir, c, w.caller
		c.Settings = Settings{Expect: 3, ClusterName: "c", BrokerNames: []string{"a", "b"}, SegmentBytes: 1 << 20}
		c.Register(&c.services)
		w.nodes[name] = c
	}
	return w, func() {
		for _, c := range w.nodes {
			require.NoError(t, c.Dir.Close())
		}
	}
}

func (w *world) caller(m gossip.Member) peer.Caller {
	return func(ctx context.Context, service string, request []byte) (answer []byte, err error) {
		arrives, lost := w.lost.Load(m.Name + " " + service)
		if !lost || arrives.(bool) {
			answer, err = w.nodes[m.Name].services.Call(ctx, "", service, request)
		}
		if lost {
			return nil, errors.New("lost")
		}
		return answer, err
	}
}

func TestTheLowestNameFoundsWithWhatAllAccepted(t *testing.T) {
	w, done := newWorld(t, t.TempDir(), "n1", "n2", "n3")
	defer done()
	require.ErrorContains(t, w.nodes["n2"].Try(t.Context()), "n1 has yet to complete")
	require.NoError(t, w.nodes["n1"].Try(t.Context()))

	roster := w.nodes["n1"].Dir.State().Roster
	seeds := []string{"n1/seed", "n2/seed", "n3/seed"}
	all := fsm.Placement{Holders: []string{"n1", "n2", "n3"}}
	require.Equal(t, []fsm.RosterGroup{{Name: "a", Founders: seeds, Placement: all}, {Name: "b", Founders: seeds, Placement: all}}, roster.Groups)
	require.Equal(t, roster, w.nodes["n2"].Dir.State().Accepted)
	require.Equal(t, roster, w.nodes["n3"].Dir.State().Accepted)
}

func TestObstacles(t *testing.T) {
	silent := gossip.JoinAttempt{Tried: true, Err: errors.New("no answer")}
	for want, arrange := range map[string]func(w *world){
		"2 of 3 founders are here":             func(w *world) { w.nodes["n1"].sees = []string{"n1", "n2"} },
		"4 empty nodes want to found it":       func(w *world) { w.nodes["n1"].sees = []string{"n1", "n2", "n3", "n4"} },
		"the founders that it sees are n2, n3": func(w *world) { w.nodes["n3"].sees = []string{"n2", "n3", "n4"} },
		"--expect is 3 here and 2 on n2":       func(w *world) { w.nodes["n2"].Settings.Expect = 2 },
		"--cluster-name is c here and d on n2": func(w *world) { w.nodes["n2"].Settings.ClusterName = "d" },
		"--groups is 2 here and 1 on n3":       func(w *world) { w.nodes["n3"].Settings.BrokerNames = []string{"a"} },
		"--broker-names is a,b here and b,a":   func(w *world) { w.nodes["n3"].Settings.BrokerNames = []string{"b", "a"} },
		"--segment-size is 1048576 here and 1": func(w *world) { w.nodes["n3"].Settings.SegmentBytes = 1 },
		"a cluster exists":                     func(w *world) { w.nodes["n3"].SawCluster() },
		"x has yet to be asked":                func(w *world) { w.nodes["n2"].attempts = []gossip.JoinAttempt{{Address: "x"}} },
		"only 1 of the 2 addresses":            func(w *world) { w.nodes["n2"].attempts = []gossip.JoinAttempt{{Tried: true}, silent} },
	} {
		t.Run(want, func(t *testing.T) {
			w, done := newWorld(t, t.TempDir(), "n1", "n2", "n3", "n4")
			defer done()
			for _, c := range w.nodes {
				c.sees = []string{"n1", "n2", "n3"}
			}
			arrange(w)
			require.ErrorContains(t, w.nodes["n1"].Try(t.Context()), want)
			require.Empty(t, w.nodes["n1"].Dir.State().Roster.ClusterID)
		})
	}
}

func TestFoundingResumesAfterTheProposerRestarts(t *testing.T) {
	w, done := newWorld(t, t.TempDir(), "n1", "n2", "n3")
	defer done()
	w.lost.Store("n3 "+acceptService, true)
	require.ErrorContains(t, w.nodes["n1"].Try(t.Context()), "n3 has not accepted")
	w.lost.Clear()
	w.nodes["n1"].proposal = proposal{}
	require.NoError(t, w.nodes["n1"].Try(t.Context()))
	require.Equal(t, w.nodes["n1"].Dir.State().Roster, w.nodes["n3"].Dir.State().Accepted)
}

func TestNoNodeFoundsTwoClusters(t *testing.T) {
	names := []string{"n1", "n2", "n3", "n4", "n5"}
	root, run, founded := t.TempDir(), 0, 0
	rapid.Check(t, func(t *rapid.T) {
		run++
		w, done := newWorld(t, filepath.Join(root, fmt.Sprint(run)), names...)
		defer done()
		for range 6 {
			// Three nodes see only each other, never learning of a founding, and one call may be lost.
			island := slices.Sorted(slices.Values(rapid.Permutation(names).Draw(t, "order")[:3]))
			for _, name := range island {
				w.nodes[name].sees = island
			}
			w.lost.Clear()
			w.lost.Store(rapid.SampledFrom(names).Draw(t, "loser")+" "+acceptService, rapid.Bool().Draw(t, "arrives"))
			if rapid.Bool().Draw(t, "restart") {
				w.nodes[island[0]].proposal = proposal{}
			}
			_ = w.nodes[island[0]].Try(context.Background())
		}
		clusters := map[string]bool{}
		for _, c := range w.nodes {
			if id := c.Dir.State().Roster.ClusterID; id != "" {
				clusters[id] = true
			}
		}
		require.LessOrEqual(t, len(clusters), 1, "any two islands share a node: %v", slices.Collect(maps.Keys(clusters)))
		founded += len(clusters)
	})
	require.Positive(t, founded)
}
