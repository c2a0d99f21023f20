package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/raftmq/raftmq/cluster"
)

type fault struct {
	name string
	// inflict says what it did, and how to undo that.
	inflict func(context.Context, *testbed, step) (what string, undo func() error, err error)
	longest time.Duration
	// needsHealth marks one that would be refused, or would rightly lose data, while a replica is behind.
	needsHealth bool
}

// A partition or a pause may outlast the 2 s after which a leader without a majority steps down.
var faults = []fault{
	{"kill-leader", killLeader, 3 * time.Second, false},
	{"kill-follower", killFollower, 4 * time.Second, false},
	{"kill-all", killAll, time.Second, false},
	{"pause", pause, 4 * time.Second, false},
	{"isolate", isolate, 4 * time.Second, false},
	{"one-way", cutOneWay, 4 * time.Second, false},
	{"partial", cutPartly, 4 * time.Second, false},
	{"slow", slow, 4 * time.Second, false},
	{"wipe", wipe, time.Second, true},
	{"flip", flip, 0, true},
	{"resize", resize, time.Second, true},
	{"transfer", transfer, 0, true},
}

// FaultNames lists the kinds of fault.
func FaultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func killLeader(_ context.Context, c *testbed, s step) (string, func() error, error) {
	s.leader.kill()
	return "kill " + s.theLeader(), c.startAll, nil
}

// killFollower kills as many as the majority can spare.
func killFollower(_ context.Context, c *testbed, s step) (string, func() error, error) {
	what := "kill"
	for _, n := range s.followers[:len(c.nodes)/2] {
		n.kill()
		what += " " + n.name
	}
	return what, c.startAll, nil
}

func killAll(_ context.Context, c *testbed, _ step) (string, func() error, error) {
	c.killAll()
	return "kill all", c.startAll, nil
}

func pause(_ context.Context, _ *testbed, s step) (string, func() error, error) {
	n, who, _ := s.victim()
	return "pause " + who, func() error { return n.process.Signal(resumeSignal) }, n.process.Signal(pauseSignal)
}

func isolate(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, others := s.victim()
	c.sever(n, others)
	return "isolate " + who, c.heal, nil
}

func cutOneWay(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, others := s.victim()
	deaf := s.dice.IntN(2) == 0
	for _, other := range others {
		if deaf {
			c.network.Cut(other.name, n.name)
		} else {
			c.network.Cut(n.name, other.name)
		}
	}
	return map[bool]string{true: "cut all links to ", false: "cut all links from "}[deaf] + who, c.heal, nil
}

// cutPartly leaves the victim one node, which still reaches all.
func cutPartly(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, others := s.victim()
	c.sever(n, others[1:])
	return fmt.Sprintf("let %s reach only %s", who, others[0].name), c.heal, nil
}

func slow(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, others := s.victim()
	delay := 10 * time.Millisecond << s.dice.IntN(7)
	for _, other := range others {
		c.network.Slow(n.name, other.name, delay)
		c.network.Slow(other.name, n.name, delay)
	}
	return fmt.Sprintf("slow the links of %s by %v", who, delay), c.heal, nil
}

func wipe(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, _ := s.victim()
	n.kill()
	return "wipe the disk of " + who, c.startAll, os.RemoveAll(n.dir)
}

func flip(_ context.Context, c *testbed, s step) (string, func() error, error) {
	n, who, _ := s.victim()
	n.kill()
	n.flipped = true
	file, err := flipBit(n.dir, s.dice)
	return fmt.Sprintf("flip a bit in %s of %s", file, who), c.startAll, err
}

// resize adds a node, and then removes an older one.
func resize(ctx context.Context, c *testbed, s step) (string, func() error, error) {
	old, who, others := s.victim()
	n, err := c.add(0)
	if err == nil {
		err = c.startAll()
	}
	if err != nil {
		return "add a node", nil, err
	}
	remove := func() error {
		old.removed = true
		err := c.manage(ctx, others[0], func(ctx context.Context, admin *cluster.Admin) error { return admin.RemoveNode(ctx, old.name, true) })
		return errors.Join(err, c.drop(old))
	}
	err = c.manage(ctx, others[0], func(ctx context.Context, admin *cluster.Admin) error { return admin.AddNode(ctx, n.name) })
	return fmt.Sprintf("add %s, then remove %s", n.name, who), remove, err
}

func transfer(ctx context.Context, c *testbed, s step) (string, func() error, error) {
	to := s.followers[0].name
	err := c.manage(ctx, s.leader, func(ctx context.Context, admin *cluster.Admin) error {
		_, err := admin.TransferLeader(ctx, s.group, to)
		return err
	})
	return fmt.Sprintf("transfer %s from %s to %s", s.group, s.leader.name, to), func() error { return nil }, err
}
