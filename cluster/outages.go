package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// A node's outage is over once it has run for a third of heal-after, or at most a minute. So one that keeps
// crashing is not forgiven each time.
const (
	steadyShare   = 3
	longestSteady = time.Minute
)

// outage is a time in which gossip kept missing a node, or showing a new process for it.
type outage struct{ began, lastSeen time.Time }

// lasts reports whether the outage is long enough for the node's replicas to be rebuilt.
func (o outage) lasts(healAfter time.Duration) bool {
	return healAfter > 0 && o.lastSeen.Sub(o.began) >= healAfter
}

// noteOutages carries those of an earlier view on. healAfter is asked only while there is one.
func (v *view) noteOutages(before *view, now time.Time, healAfter func() time.Duration) {
	if v.cutOff { // the fault may be this node's own
		return
	}
	v.outages = map[string]outage{}
	for _, p := range v.peers {
		switch o, ongoing := before.outages[p.Name]; {
		case !p.Alive || v.hasRestarted(p, before):
			v.outages[p.Name] = outage{cmp.Or(o.began, now), now}
		case ongoing && now.Sub(o.lastSeen) < min(healAfter()/steadyShare, longestSteady):
			v.outages[p.Name] = o
		}
	}
}

func (v *view) hasRestarted(p nodeinfo.Peer, before *view) bool {
	former, known := before.instances[p.Name]
	return known && slices.ContainsFunc(v.instances[p.Name], func(m gossip.Member) bool {
		return !slices.ContainsFunc(former, func(f gossip.Member) bool { return f.Instance == m.Instance })
	})
}
