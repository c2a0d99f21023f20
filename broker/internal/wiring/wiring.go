// Package wiring binds the broker's interfaces to a cluster.Node. Nothing beneath it knows package cluster.
package wiring

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
)

// NewCore returns a Core on a node.
func NewCore(node *cluster.Node, log *slog.Logger) *core.Core {
	p := parts{node}
	return core.New(metadata{raftLog{node.Groups()[0]}, node}, directory{node}, core.Environment{
		NodeName: node.Name(), Clock: p, Network: p, Members: p, Disk: p, Capacity: p, Health: p,
		Status: func(ctx context.Context) any { return node.Status(ctx) }, OnDrain: node.OnDrain,
	}, log)
}

type raftLog struct{ *cluster.Group }

func (raftLog) MayCommit(err error) bool   { return errors.Is(err, cluster.ErrUnknown) }
func (l raftLog) WhenOpened(opened func()) { l.OnOpen(func(*fsm.FSM) { opened() }) }

type metadata struct {
	raftLog
	node *cluster.Node
}

func (m metadata) Tables() fsm.MetadataView { return m.FSM().MetadataView }
func (m metadata) Roster() fsm.Roster {
	return fsm.Roster{ClusterName: m.node.ClusterName(), ClusterID: m.node.ClusterID(), Level: m.node.Level()}
}
func (m metadata) RestoredAt() int64 { return m.node.Restored() }

type group struct{ raftLog }

func (g group) Tables() fsm.GroupView         { return g.FSM().GroupView }
func (g group) Stats() cluster.Vitals         { return g.Vitals() }
func (g group) SetRetention(k cluster.Keeper) { g.KeptBy(k) }

type directory struct{ *cluster.Node }

func (d directory) Groups() (groups []core.GroupLog) {
	for _, g := range d.Node.Groups() {
		groups = append(groups, group{raftLog{g}})
	}
	return groups
}

// parts stands in for the node's parts until it has them.
type parts struct{ *cluster.Node }

func (p parts) Cutoff(age time.Duration) time.Time   { return time.UnixMilli(p.Node.Cutoff(age)) }
func (p parts) Trusted() bool                        { return p.ClockIsFirm() }
func (p parts) Usage() (free, size int64, err error) { return p.Disk() }
func (p parts) Stuck() bool                          { return p.DiskStuck() }
func (p parts) Hangs() bool                          { return p.DiskHangs() }
func (p parts) CheckSpace() error                    { return p.CheckRoom() }
func (p parts) HasSpaceToDeliver() bool              { return p.HasRoomToDeliver() }
func (p parts) HasSpaceToCopy(bytes int) bool        { return p.HasRoomToCopy(bytes) }
