package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/loop"
)

// errFinal is wrapped by an error that no waiting can cure.
var errFinal = errors.New("for good")

// retry repeats an attempt until it succeeds, a node ends by itself, or waitLimit is reached.
func (c *testbed) retry(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	for {
		for _, n := range c.nodes {
			if !n.alive() && !n.removed {
				return fmt.Errorf("%s is not running", n.name)
			}
		}
		err := attempt(ctx)
		if err == nil || errors.Is(err, errFinal) || loop.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// manage makes a request as an operator would, again while it is refused.
func (c *testbed) manage(ctx context.Context, n *node, request func(context.Context, *cluster.Admin) error) error {
	return c.retry(ctx, func(ctx context.Context) error {
		admin, err := cluster.DialAdmin(ctx, n.address(peerPort), "")
		if err != nil {
			return err
		}
		defer admin.Close()
		return request(ctx, admin)
	})
}

func holds(status cluster.Status, n *node, group string) bool {
	return slices.ContainsFunc(status.Nodes, func(s cluster.NodeStatus) bool { return s.Name == n.name && slices.Contains(s.Holds, group) })
}

// makeLeader does nothing if the node does not hold the group, which may have moved meanwhile.
func (c *testbed) makeLeader(ctx context.Context, n *node, group string) error {
	return c.manage(ctx, n, func(ctx context.Context, admin *cluster.Admin) error {
		status, err := admin.Status(ctx)
		if err == nil && holds(status, n, group) {
			_, err = admin.TransferLeader(ctx, group, n.name)
		}
		return err
	})
}

// await waits until the oldest node gives a status that is accepted.
func (c *testbed) await(ctx context.Context, accept func(cluster.Status) error) error {
	return c.manage(ctx, c.nodes[0], func(ctx context.Context, admin *cluster.Admin) error {
		status, err := admin.Status(ctx)
		if err == nil && len(status.Groups) < groups {
			err = errors.New("the groups are not open")
		}
		if err != nil {
			return err
		}
		return accept(status)
	})
}

// awaitPlaced waits until no replica is left to move, and returns how many each group then has.
func (c *testbed) awaitPlaced(ctx context.Context) (replicas int, err error) {
	err = c.manage(ctx, c.nodes[0], func(ctx context.Context, admin *cluster.Admin) error {
		plan, err := admin.Plan(ctx)
		if replicas = plan.Replicas; err == nil && !plan.Settled() {
			return fmt.Errorf("the moves do not end: %+v", plan)
		}
		return err
	})
	return replicas, err
}

// awaitHealthy waits until every node is a caught-up voter of its groups.
func (c *testbed) awaitHealthy(ctx context.Context) error {
	return c.await(ctx, func(status cluster.Status) error {
		if len(status.Nodes) != len(c.nodes) {
			return fmt.Errorf("it has %d members instead of %d", len(status.Nodes), len(c.nodes))
		}
		for _, n := range status.Nodes {
			if n.State != cluster.StateReady {
				return fmt.Errorf("%s is %s: %+v", n.Name, n.State, status.Groups)
			}
		}
		return nil
	})
}

// verify gives the nodes time to repair a flipped bit, but none to explain other damage or a difference.
func (c *testbed) verify(ctx context.Context) error {
	return c.manage(ctx, c.nodes[0], func(ctx context.Context, admin *cluster.Admin) error {
		outcome, err := admin.Verify(ctx)
		for _, g := range outcome.All() {
			for _, p := range g.Problems {
				err = fmt.Errorf("%s on %s: %s: %s", g.Name, p.Node, p.Kind, p.Detail)
				excused := slices.ContainsFunc(c.nodes, func(n *node) bool { return n.name == p.Node && n.flipped })
				if p.Kind == cluster.ProblemDiffers || p.Kind == cluster.ProblemDamaged && !excused {
					return fmt.Errorf("%w, %w", err, errFinal)
				}
			}
		}
		return err
	})
}
