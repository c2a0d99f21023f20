package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/tools/check/history"
	"github.com/raftmq/raftmq/tools/client"
)

const probeTopic = "probe"

// dealFaults alternates storms, in which only safety is owed, with single faults, which must stop nothing.
func (w *world) dealFaults(d dice) {
	deck := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !slices.Contains(w.shape.Faults, f.name) })
	for w.load.Now() < faultTime && !w.failed() {
		switch f := pick(d, deck...); {
		case f.local && d.oneIn(3):
			w.dealAlone(d.fork(), f)
		case d.oneIn(4):
			w.changeMembers(d.fork(), func() { w.storm(d.fork(), deck) })
		default:
			w.storm(d.fork(), deck)
			if d.oneIn(2) {
				w.requireRecovery(d)
			}
		}
		time.Sleep(d.span(10*time.Millisecond, 2*time.Second))
	}
}

// storm deals faults that overlap. The gaps go down to a millisecond, so that one falls into the election that another caused.
func (w *world) storm(d dice, deck []fault) {
	var dealt sync.WaitGroup
	for range 1 + d.IntN(pick(d, 3, 12)) {
		f, own := pick(d, deck...), d.fork()
		dealt.Go(func() {
			w.deal(own, f, w.victim(own), func() { time.Sleep(own.span(20*time.Millisecond, 10*time.Second)) })
		})
		time.Sleep(d.span(time.Millisecond, 3*time.Second))
	}
	dealt.Wait()
}

func (w *world) deal(d dice, f fault, victim *node, meanwhile func()) {
	// Just after a burst of requests has left, there are entries on their way.
	if d.oneIn(2) {
		w.load.Burst()
		time.Sleep(d.span(w.shape.NetLatency, 4*(w.shape.NetLatency+w.shape.DiskLatency)))
	}
	began := w.load.Now()
	what, undo := f.inflict(w, d.fork(), victim)
	w.log.Info("FAULT " + what)
	meanwhile()
	w.log.Info("HEAL " + what)
	undo()
	w.load.NoteFault(what, began)
}

// victim is a leader two times in three, or while its group moves often the node that it moves to.
func (w *world) victim(d dice) *node {
	nodes, group, leader, arriving := w.shuffled(d), d.IntN(w.shape.Groups), !d.oneIn(3), d.oneIn(2)
	if d.oneIn(4) {
		group = fsm.MetadataIndex
	}
	for _, n := range nodes {
		if member := n.running(); member != nil && arriving && member.Roster().PlacementOf(group).Arriving == n.name {
			return n
		}
	}
	for _, n := range nodes {
		if member := n.running(); leader && member != nil && member.Directory().Leader(group) == n.name {
			return n
		}
	}
	return nodes[0]
}

// dealAlone requires that every group takes a send through the other nodes while the fault lasts.
func (w *world) dealAlone(d dice, f fault) {
	if !w.awaitHealthy() {
		return
	}
	victim := w.victim(d)
	w.deal(d, f, victim, func() {
		time.Sleep(d.span(100*time.Millisecond, 5*time.Second))
		w.probe(Stalled, stallLimit, w.others(d, victim)...)
	})
}

// requireRecovery looks for whatever a storm has left stuck, before another election hides it: every node
// must take sends, and an operator must be able to move each leadership.
func (w *world) requireRecovery(d dice) bool {
	nodes := w.shuffled(d)
	var probing sync.WaitGroup
	for _, n := range nodes {
		probing.Go(func() { w.probe(Stuck, recoveryLimit, n) })
	}
	probing.Wait()
	for group := range w.shape.Groups {
		err := w.insist(nodes[0], func(ctx context.Context, admin *cluster.Admin) error {
			_, err := admin.TransferLeader(ctx, brokerName(group), "")
			if err != nil {
				status, _ := admin.Status(ctx) // or the next attempt gets it
				w.cancelLateDrains(ctx, admin, status)
			}
			return err
		})
		if err != nil {
			w.violate(Stuck, err)
		}
	}
	return !w.failed()
}

// probe requires that every group takes a send through one of the nodes.
func (w *world) probe(rule history.Rule, limit time.Duration, via ...*node) {
	deadline := time.Now().Add(limit)
	for group := range w.shape.Groups {
		err := w.retry(time.Until(deadline), func(ctx context.Context) error {
			via = append(via[1:], via[0])
			_, err := w.client.Send(ctx, client.Queue{Topic: probeTopic, Address: via[0].address(via[0].endpoint().GroupPort(group))}, "", []byte("probe"))
			return err
		})
		if err != nil {
			w.violate(rule, fmt.Errorf("%s took no send through %v for %v: %w", brokerName(group), via, limit, err))
		}
	}
}

// changeMembers begins a change to a healthy cluster, and sees it through after the storm. There is
// one at a time, since two could rightly cost a group its majority for good.
func (w *world) changeMembers(d dice, storm func()) {
	if !w.awaitHealthy() {
		return
	}
	victim, nodes := w.victim(d), len(w.all())
	var change func(context.Context, *cluster.Admin) error
	var what string
	switch {
	case d.oneIn(3):
		w.log.Info("FAULT wipe the disk of " + victim.name)
		victim.kill()
		victim.disk.Wipe()
		victim.release()
		storm()
		return
	case nodes > 3 && (nodes > 5 || d.oneIn(2)):
		now := d.oneIn(2)
		what, change = "remove "+victim.name, func(ctx context.Context, admin *cluster.Admin) error { return admin.RemoveNode(ctx, victim.name, now) }
		defer w.retire(victim)
	default:
		victim = w.addNode(d, false)
		victim.release()
		what, change = "add "+victim.name, func(ctx context.Context, admin *cluster.Admin) error { return admin.AddNode(ctx, victim.name) }
	}
	w.log.Info("CHANGE " + what)
	via := w.others(d, victim)
	attempt := func(ctx context.Context) error {
		via = append(via[1:], via[0])
		err := w.operate(ctx, via[0], func(admin *cluster.Admin) error { return change(ctx, admin) })
		w.log.Info("asked to "+what, "via", via[0].name, "error", err)
		return err
	}
	interrupt := w.inBackground(func(ctx context.Context) {
		for attempt(ctx) != nil && ctx.Err() == nil {
			time.Sleep(500 * time.Millisecond)
		}
	})
	storm()
	interrupt()
	// A removal waits until the node's clients have renewed their routes.
	if err := w.retry(recoveryLimit+placementLimit+40*time.Second, func(ctx context.Context) error {
		if err := w.operate(ctx, via[0], func(admin *cluster.Admin) error { return admin.Pause(ctx, false) }); err != nil {
			return err // or the change would wait for moves that are paused
		}
		return attempt(ctx)
	}); err != nil {
		w.violate(Stuck, fmt.Errorf("%s: %w", what, err))
	}
}
