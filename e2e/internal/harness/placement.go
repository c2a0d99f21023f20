package harness

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
)

// Grow starts more nodes and adds them with one command, which waits for the moves unless they are paused.
func (c *Cluster) Grow(count int) (added []*Node) {
	c.t.Helper()
	member, command := c.Live()[0], []string{"node", "add"}
	for range count {
		n := c.NewNode()
		n.Launch()
		added, command = append(added, n), append(command, n.Name)
	}
	for _, n := range added {
		n.AwaitLog("raftmq node add")
	}
	output, err := member.Admin(command...)
	require.NoError(c.t, err, output)
	for _, n := range added {
		n.AwaitReady()
	}
	return added
}

// Shrink removes nodes, with one command, and waits until they have ended.
func (c *Cluster) Shrink(nodes ...*Node) {
	c.t.Helper()
	goes := func(n *Node) bool { return slices.Contains(nodes, n) }
	command := []string{"node", "remove"}
	for _, n := range nodes {
		command = append(command, n.Name)
	}
	output, err := slices.DeleteFunc(c.Live(), goes)[0].Admin(command...)
	require.NoError(c.t, err, output)
	for _, n := range nodes {
		_ = n.Wait() // it says that it has been removed
	}
	c.Nodes = slices.DeleteFunc(c.Nodes, goes)
}

// Plan returns what `raftmq cluster plan` shows.
func (n *Node) Plan() (plan cluster.Plan, err error) {
	output, err := n.Admin("cluster", "plan", "--json")
	if err != nil {
		return plan, fmt.Errorf("%w: %s", err, output)
	}
	return plan, json.Unmarshal([]byte(output), &plan)
}

// AwaitPlaced waits until no replica is left to move.
func (c *Cluster) AwaitPlaced() (plan cluster.Plan) {
	c.t.Helper()
	Eventually(c.t, "the moves to end", func() (err error) {
		c.AwaitStatus("the moves under way to end", func(s cluster.Status) error { // which takes no process
			if at := slices.IndexFunc(s.AllGroups(), func(g cluster.GroupStatus) bool { return g.Move != nil }); at >= 0 {
				return fmt.Errorf("%+v", s.AllGroups()[at])
			}
			return nil
		})
		if plan, err = c.Live()[0].Plan(); err == nil && !plan.Settled() {
			return fmt.Errorf("the plan is %+v", plan)
		}
		return err
	})
	return plan
}

// Holders returns the nodes that have a replica of a group.
func (c *Cluster) Holders(group int) []*Node {
	c.t.Helper()
	return holdersAmong(c.Nodes, c.AwaitStatus("a status", func(cluster.Status) error { return nil }).Groups[group])
}

// Without returns the nodes that have no replica of a group.
func (c *Cluster) Without(group int) []*Node {
	c.t.Helper()
	holders := c.Holders(group)
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(holders, n) })
}

func holdersAmong(nodes []*Node, group cluster.GroupStatus) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool {
		return !slices.ContainsFunc(group.Replicas, func(r cluster.ReplicaStatus) bool { return r.Node == n.Name })
	})
}
