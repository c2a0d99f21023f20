package cluster

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/cluster/internal/clock"
	"github.com/raftmq/raftmq/cluster/internal/gossip"
	"github.com/raftmq/raftmq/internal/nodeinfo"
)

// Health says whether this node should lead and serve clients, and tells the other nodes through gossip.
// None of its exported methods blocks.
type Health struct {
	*base

	draining   atomic.Bool
	impaired   atomic.Bool               // as observe last saw it
	hangsSince atomic.Pointer[time.Time] // likewise, or nil
	dissents   atomic.Value              // []nodeinfo.Dissent
}

// checkMayLead returns why this node should leave the leadership of every group to others, or nil.
// Each reason reads "its ...". A leader asks before each entry, so none may take long.
func (h *Health) checkMayLead() error {
	var wrongClock error
	if status := h.clock.Status(); status.Outvoted { // if no other node has a right one, it may as well lead
		wrongClock = clock.SkewError(status.Skew)
	}
	return cmp.Or(h.config.impairment(), wrongClock, h.space.CheckMayLead())
}

// Impairment returns what makes this node a bad one to lead or to serve clients, or nil.
func (h *Health) Impairment() error {
	_, behind := h.space.Behind()
	return cmp.Or(h.space.Err(), h.checkMayLead(), behind)
}

// Draining reports whether the node has been told to drain, stop or leave.
func (h *Health) Draining() bool {
	self := h.roster.Current().Node(h.mesh.Self())
	return h.draining.Load() || self == nil || self.Leaving
}

func (h *Health) setDraining(draining bool) {
	h.draining.Store(draining)
	h.announceDraining()
}

// hangsFor returns how long the disk has hung.
func (h *Health) hangsFor() time.Duration {
	if since := h.hangsSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func (h *Health) observe(context.Context) {
	if h.space.Hangs() {
		h.hangsSince.CompareAndSwap(nil, new(time.Now()))
	} else {
		h.hangsSince.Store(nil)
	}
	if impaired := h.Impairment() != nil; h.impaired.Swap(impaired) != impaired {
		h.announceDraining()
	}
}

// announceDraining tells the others whether to send leaders and clients elsewhere. It goes by what
// observe saw, since observe would never take back an impairment that it has not seen.
func (h *Health) announceDraining() {
	h.mesh.Gossip.Update(func(info *gossip.Info) { info.Draining = h.draining.Load() || h.impaired.Load() })
	h.loops.Wake()
}

func (h *Health) announceFull(full bool) {
	h.mesh.Gossip.Update(func(info *gossip.Info) { info.Full = full })
	h.loops.Wake()
}

// SetDissents replaces what Status says of this node's flags.
func (h *Health) SetDissents(dissents []nodeinfo.Dissent) { h.dissents.Store(dissents) }

// Dissents returns what SetDissents was last given.
func (h *Health) Dissents() []nodeinfo.Dissent {
	dissents, _ := h.dissents.Load().([]nodeinfo.Dissent)
	return dissents
}
