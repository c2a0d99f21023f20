package cluster

import (
	"context"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/peer"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// The names in this file go as soon as the broker uses the node's parts.

type (
	Peer       = nodeinfo.Peer
	Membership = nodeinfo.Membership
	Dissent    = nodeinfo.Dissent
	Space      = nodeinfo.Space
	Holder     = nodeinfo.Holder
	Dropped    = nodeinfo.Dropped
)

func (g *Group) KeptBy(r nodeinfo.Retention)    { g.SetRetention(r) }
func (g *Group) Vitals() nodeinfo.ReplicaStats  { return g.Stats() }
func (n *Node) Now() time.Time                  { return n.clock.Now() }
func (n *Node) Cutoff(age time.Duration) int64  { return n.clock.Cutoff(age).UnixMilli() }
func (n *Node) ClockIsFirm() bool               { return n.clock.Trusted() }
func (n *Node) Peers() []Peer                   { return n.members.Peers() }
func (n *Node) CutOff() bool                    { return n.members.CutOff() }
func (n *Node) Membership() Membership          { return n.members.Membership() }
func (n *Node) ClusterName() string             { return n.Roster().ClusterName }
func (n *Node) ClusterID() string               { return n.Roster().ClusterID }
func (n *Node) Level() int                      { return n.Roster().Level }
func (n *Node) Restored() int64                 { return RestoredAt(n.ClusterID()) }
func (n *Node) Groups() []*Group                { return n.groups.All() }
func (n *Node) Handle(s string, h peer.Handler) { n.mesh.Handle(s, h) }
func (n *Node) Call(ctx context.Context, node, s string, r []byte) ([]byte, error) {
	return n.mesh.Call(ctx, node, s, r)
}
func (n *Node) Behind() (time.Time, error)            { return n.space.Behind() }
func (n *Node) Dissents() []Dissent                   { return n.health.Dissents() }
func (n *Node) SetDissents(d []Dissent)               { n.health.SetDissents(d) }
func (n *Node) DiskHangs() bool                       { return n.space.Hangs() }
func (n *Node) DiskStuck() bool                       { return n.space.Stuck() }
func (n *Node) Disk() (int64, int64, error)           { return n.space.Usage() }
func (n *Node) Impairment() error                     { return n.health.Impairment() }
func (n *Node) Draining() bool                        { return n.health.Draining() }
func (n *Node) CheckRoom() error                      { return n.capacity.CheckSpace() }
func (n *Node) Shortfall(ctx context.Context) int64   { return n.capacity.Shortfall(ctx) }
func (n *Node) Reserve() int64                        { return n.space.Reserve() }
func (n *Node) OnDrain(f func(context.Context) error) { n.drainer.OnDrain(f) }
func (n *Node) HasRoomToDeliver() bool                { return n.capacity.HasSpaceToDeliver() }
func (n *Node) HasRoomToCopy(b int) bool              { return n.capacity.HasSpaceToCopy(b) }
