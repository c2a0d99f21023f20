package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
	"github.com/raftmq/raftmq/internal/protocol"
)

// Status returns the cluster's status as this node finds it.
func (n *Node) Status() (status cluster.Status, err error) {
	conn, err := n.conn(n.NameServerAddr())
	if err != nil {
		return status, err
	}
	response, err := conn.Try(Request(protocol.ClusterStatus, nil, nil))
	if err != nil {
		return status, err
	}
	if response.Code != protocol.Success {
		return status, fmt.Errorf("code %d: %s", response.Code, response.Remark)
	}
	return status, json.Unmarshal(response.Body, &status)
}

// AwaitStatus waits until check accepts the status that some live node gives, and returns it.
func (c *Cluster) AwaitStatus(what string, check func(cluster.Status) error) (status cluster.Status) {
	c.t.Helper()
	Eventually(c.t, what, func() error {
		err := errors.New("no node is live")
		for _, n := range c.Live() {
			if status, err = n.Status(); err == nil {
				if err = check(status); err == nil {
					break
				}
			}
		}
		return err
	})
	return status
}

// Groups returns the groups' broker names, by index.
func (c *Cluster) Groups() (names []string) {
	c.t.Helper()
	for _, group := range c.AwaitStatus("a status", func(cluster.Status) error { return nil }).Groups {
		names = append(names, group.Name)
	}
	return names
}

// Leader waits until a live node leads the group, and returns that node. It also waits for the metadata's leader, if more than one of its voters answers.
func (c *Cluster) Leader(group int) (leader *Node) {
	c.t.Helper()
	c.AwaitStatus(fmt.Sprint("a leader of group ", group), func(s cluster.Status) error {
		if group >= len(s.Groups) {
			return fmt.Errorf("there are %d groups", len(s.Groups))
		}
		live := c.Live()
		i := slices.IndexFunc(live, func(n *Node) bool { return n.Name == s.Groups[group].Leader })
		if i < 0 {
			return fmt.Errorf("%s finds %+v", s.Node, s.Groups[group])
		}
		if m := s.Metadata; m != nil && m.Leader == "" && len(slices.DeleteFunc(slices.Clone(m.Replicas), func(r cluster.ReplicaStatus) bool { return !r.Voter })) > 1 {
			return fmt.Errorf("%s finds %+v", s.Node, *m)
		}
		leader = live[i]
		return nil
	})
	return leader
}

// AwaitLeaders waits until a live node leads each group.
func (c *Cluster) AwaitLeaders() {
	c.t.Helper()
	for group := range c.Groups() {
		c.Leader(group)
	}
}

// AwaitHealthy waits until every member is a caught-up voter of its groups.
func (c *Cluster) AwaitHealthy() cluster.Status {
	c.t.Helper()
	return c.AwaitStatus("a healthy cluster", healthy)
}

func healthy(s cluster.Status) error {
	for _, node := range s.Nodes {
		if node.State != cluster.StateReady {
			return fmt.Errorf("%s is %s: %+v", node.Name, node.State, s)
		}
	}
	return nil
}

// Replica returns the status of the node's replica of a group.
func (n *Node) Replica(group int) (replica cluster.ReplicaStatus) {
	n.t.Helper()
	Eventually(n.t, n.Name+"'s status", func() error {
		status, err := n.Status()
		if err != nil {
			return err
		}
		replicas := status.Groups[group].Replicas
		i := slices.IndexFunc(replicas, func(r cluster.ReplicaStatus) bool { return r.Node == n.Name })
		if i < 0 {
			return errors.New("it is no member")
		}
		replica = replicas[i]
		return nil
	})
	return replica
}

// MakeLeader has a node lead a group.
func (c *Cluster) MakeLeader(group int, n *Node) {
	c.t.Helper()
	c.AwaitHealthy()
	output, err := n.Admin("leader", "transfer", c.Groups()[group], n.Name)
	require.NoError(c.t, err, output)
	require.Equal(c.t, n.Name, c.Leader(group).Name)
}

// Metrics returns the page that Prometheus reads.
func (n *Node) Metrics() string {
	n.t.Helper()
	response, err := probe.Get("http://" + n.HTTPAddr() + "/metrics")
	require.NoError(n.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(n.t, err)
	return string(page)
}

// Metric returns the sum of a metric's series.
func (n *Node) Metric(name string) (sum float64) {
	n.t.Helper()
	series := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(n.Metrics(), -1)
	require.NotEmpty(n.t, series, "%s has no metric %s", n.Name, name)
	for _, match := range series {
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(n.t, err)
		sum += value
	}
	return sum
}
