package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const (
	transferService = "cluster/transfer"

	// transferTimeout is how long an operator's transfer is tried, before the last obstacle is reported.
	transferTimeout = 8 * time.Second
)

// transferRequest asks for a group's leadership to move.
type transferRequest struct {
	Group string
	To    string // a node; "" = the best placed one
}

// transferLeader has the group's leader carry out a transfer, and returns the new leader. It waits out
// what passes by itself: an election, a leader that has just been handed the group, a node that has
// just started. It needs no replica on this node.
func (b *balancer) transferLeader(ctx context.Context, r transferRequest) (leader string, err error) {
	roster := b.roster.Current()
	index, err := indexOf(roster, r.Group)
	if err != nil {
		return "", err
	}
	if r.To != "" {
		if err := b.roster.CheckMember(r.To); err != nil {
			return "", err
		}
		if p := roster.PlacementOf(index); !p.Serves(r.To) && p.Arriving != r.To {
			return "", fmt.Errorf("%s has no vote in %s; choose one of %s", r.To, r.Group, strings.Join(p.Holders, ", "))
		}
		if err := b.checkWilling(ctx, r.To); err != nil {
			return "", fmt.Errorf("%s cannot lead %s: %w", r.To, r.Group, err)
		}
	}
	err = b.loops.Retry(ctx, transferTimeout, func() (err error) {
		leader, err = b.askToTransfer(ctx, index, r)
		return err
	})
	return leader, err
}

// checkWilling fails if the named node says that it is not to lead. Silence is no refusal.
func (b *balancer) checkWilling(ctx context.Context, name string) error {
	switch r := b.askForReport(ctx, name); {
	case r.Draining:
		return fmt.Errorf("%s is draining", name)
	case r.Impaired != "":
		return fmt.Errorf("%s is impaired: %s", name, r.Impaired)
	}
	return nil
}

func (b *balancer) askToTransfer(ctx context.Context, index int, r transferRequest) (leader string, err error) {
	former := b.groups.Leader(index)
	if former == "" {
		return "", fmt.Errorf("%s has no leader that %s can reach", r.Group, b.mesh.Self())
	}
	asking, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := b.mesh.To(former).Do(asking, transferService, r); err != nil {
		return "", err
	}
	if former == r.To {
		return former, nil
	}
	if b.loops.Await(asking, func() bool { leader = b.groups.Leader(index); return leader != "" && leader != former }) != nil {
		return "", fmt.Errorf("%s gave up %s, and no other node has won it", former, r.Group)
	}
	if r.To != "" && leader != r.To {
		return "", fmt.Errorf("the election for %s was won by %s", r.Group, leader)
	}
	return leader, nil
}

func (b *balancer) transferHere(ctx context.Context, r transferRequest) error {
	index, err := indexOf(b.roster.Current(), r.Group)
	if err != nil {
		return err
	}
	g, err := b.groups.at(index)
	if err != nil {
		return err
	}
	if r.To == b.mesh.Self() && g.Barrier(ctx) == nil && g.IsLeader() {
		g.pinnedTerm.Store(g.replica().Status().Term)
		return nil
	}
	if r.To == b.mesh.Self() || !g.IsLeader() {
		return fmt.Errorf("%s has just lost the leadership of %s", b.mesh.Self(), g.name)
	}
	servers, obstacle := b.successors(g), fmt.Errorf("no other node can lead %s now; see `raftmq node list`", g.name)
	if r.To != "" { // it is asked itself, since gossip's word of it may be seconds old
		servers, obstacle = g.votersOn(r.To), fmt.Errorf("%s has no vote in %s yet; see `raftmq status`", r.To, g.name)
	}
	if len(servers) == 0 {
		return obstacle
	}
	return b.transfer(ctx, g, servers, requirements{Pin: g.name})
}
