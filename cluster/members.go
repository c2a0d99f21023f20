package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// cutOffAfter outlasts an election, and the time for which a proposal waits one out.
const cutOffAfter = 3 * time.Second

// Members keeps a view of the cluster's nodes, from the roster and from gossip.
type Members struct {
	*base
	groups *Directory

	latest atomic.Pointer[view]
	// Only observe uses these.
	leaderlessSince time.Time // zero while some group has a leader
	missing         loop.Notice
}

// view is what observe last saw. It never changes once it is stored.
type view struct {
	peers  []nodeinfo.Peer
	cutOff bool
	// noSpace has, by their indexes, the groups here of which no majority has space.
	noSpace map[int]shortage
	// instances has the processes that gossip shows for each member that is alive. One that has crashed stays for a while.
	instances map[string][]gossip.Member
	outages   map[string]outage
}

type shortage struct {
	reason error
	since  time.Time
}

func (v *view) peer(name string) nodeinfo.Peer {
	if i, ok := slices.BinarySearchFunc(v.peers, name, func(p nodeinfo.Peer, name string) int { return cmp.Compare(p.Name, name) }); ok {
		return v.peers[i]
	}
	return nodeinfo.Peer{Name: name}
}

// Peers returns the members, this node included, sorted by name. The result must not be changed.
func (m *Members) Peers() []nodeinfo.Peer { return m.latest.Load().peers }

// CutOff reports whether no group has had a leader for some seconds.
func (m *Members) CutOff() bool { return m.latest.Load().cutOff }

// observe brings the view up to date. It never waits for the network.
func (m *Members) observe(context.Context) {
	now, before := time.Now(), m.latest.Load()
	next := &view{noSpace: map[int]shortage{}}
	next.peers, next.instances = m.seePeers(before)
	knownFull := next.peer(m.mesh.Self()).Full
	for _, g := range m.groups.All() {
		reason := checkGroupHasSpace(g, next)
		if g.fullDisk.dispensable.Store(reason == nil && knownFull); reason != nil {
			next.noSpace[g.index] = shortage{reason, cmp.Or(before.noSpace[g.index].since, now)}
		}
	}
	if slices.ContainsFunc(m.groups.replicas(), (*Group).hasLeader) {
		m.leaderlessSince = time.Time{}
	} else {
		m.leaderlessSince = cmp.Or(m.leaderlessSince, now)
		next.cutOff = now.Sub(m.leaderlessSince) >= cutOffAfter
	}
	next.noteOutages(before, now, func() time.Duration { return m.groups.placementSettings().HealAfter })
	m.seekMissing(next)
	m.latest.Store(next)
	m.space.SetDispensable(len(next.noSpace) == 0 && knownFull)
	m.mesh.Prune()
	if next.cutOff != before.cutOff || !slices.EqualFunc(next.peers, before.peers, samePeer) {
		m.logChanges(before, next)
		m.loops.AnnounceChange()
	}
}

func samePeer(p, q nodeinfo.Peer) bool {
	return p.Name == q.Name && p.Alive == q.Alive && p.Draining == q.Draining && p.Full == q.Full && bytes.Equal(p.Meta, q.Meta)
}

func (m *Members) seePeers(before *view) (peers []nodeinfo.Peer, instances map[string][]gossip.Member) {
	roster := m.roster.Current()
	peers, instances = make([]nodeinfo.Peer, len(roster.Nodes)), make(map[string][]gossip.Member, len(roster.Nodes))
	for i, node := range roster.Nodes {
		p := nodeinfo.Peer{Name: node.Name, Draining: node.Leaving, Meta: before.peer(node.Name).Meta}
		seen := m.mesh.Gossip.Named(node.Name)
		at := slices.IndexFunc(seen, func(s gossip.Member) bool {
			return s.Cluster == roster.ClusterID && (s.Name != m.mesh.Self() || m.mesh.IsSelf(s))
		})
		if at >= 0 {
			p.Alive, p.Draining, p.Full, p.Meta = true, node.Leaving || seen[at].Draining, seen[at].Full, seen[at].Meta
			instances[node.Name] = seen
		}
		peers[i] = p
	}
	return peers, instances
}

func (m *Members) seekMissing(v *view) {
	var missing []string
	for _, p := range v.peers {
		if !p.Alive {
			missing = append(missing, p.Name)
		}
	}
	m.mesh.Gossip.SetMissing(missing)
	var reason error
	level := slog.LevelWarn
	if len(missing) > 0 {
		attempts := m.mesh.Gossip.JoinAttempts()
		reason = fmt.Errorf("no word from %s%s", strings.Join(missing, ", "), gossip.DescribeFailures(attempts))
		if slices.ContainsFunc(attempts, func(a gossip.JoinAttempt) bool { return errors.Is(a.Err, gossip.ErrForeign) }) {
			level = slog.LevelError
		}
	}
	m.missing.Report(m.log, level, "looking for members", reason)
}

func (m *Members) logChanges(before, next *view) {
	for _, p := range next.peers {
		if p.Name != m.mesh.Self() && p.Alive && !before.peer(p.Name).Alive {
			m.log.Info("a member is up", "member", p.Name)
		}
	}
	switch {
	case next.cutOff && !before.cutOff:
		m.log.Warn("cut off: no group has a leader that this node can reach")
	case before.cutOff && !next.cutOff:
		m.log.Info("no longer cut off")
	}
}

// Membership is current after an AwaitReadIndex in the metadata.
func (m *Members) Membership() nodeinfo.Membership {
	roster := m.roster.Current()
	if logged := m.groups.Metadata().FSM().Roster(); logged.ClusterID == roster.ClusterID && logged.Version > roster.Version {
		roster = logged
	}
	running := map[string]int{}
	for _, name := range roster.Names() {
		if instances, err := m.mesh.Find(name); err == nil {
			running[name] = instances[0].Level
		}
	}
	return nodeinfo.Membership{ClusterID: roster.ClusterID, Level: roster.Level, SegmentBytes: roster.SegmentBytes, Names: roster.Names(), Running: running}
}
