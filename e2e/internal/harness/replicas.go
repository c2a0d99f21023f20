package harness

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/cluster"
)

// GroupDir returns the folder of the node's replica of a group.
func (n *Node) GroupDir(group int) string {
	return filepath.Join(n.Dir, "groups", strconv.Itoa(group))
}

// RequireIdenticalReplicas waits until all members have applied the same messages,
// stops them, and requires every commitlog/ and consumequeue/ to be byte-identical
// on its holders. Every member must be running, and no load.
func (c *Cluster) RequireIdenticalReplicas() {
	c.t.Helper()
	members, status, offsets := c.awaitSettled()
	for {
		c.stopAll(members)
		difference := c.compareFiles(members, status)
		if difference == nil {
			return
		}
		// A timer may have fired as they stopped. That is the only excuse, and it shows in the offsets.
		for _, n := range members {
			n.Launch()
		}
		before := offsets
		if members, status, offsets = c.awaitSettled(); slices.Equal(before, offsets) {
			require.NoError(c.t, difference)
		}
	}
}

func (c *Cluster) compareFiles(members []*Node, status cluster.Status) error {
	stored := false
	for _, group := range status.Groups {
		holders := holdersAmong(members, group)
		first := holders[0].digests(group.Index)
		for _, n := range holders[1:] {
			if own := n.digests(group.Index); !maps.Equal(own, first) {
				return fmt.Errorf("%s has %v, and %s has %v", holders[0].Name, first, n.Name, own)
			}
		}
		stored = stored || len(first) > 0
	}
	require.True(c.t, stored, "nothing has been stored")
	return nil
}

// awaitSettled returns the members and each group's confirmOffset, once all replicas agree on it.
func (c *Cluster) awaitSettled() (members []*Node, status cluster.Status, offsets []int64) {
	c.t.Helper()
	status = c.AwaitStatus("the replicas to settle", func(s cluster.Status) error {
		offsets = nil
		for _, group := range s.Groups {
			if group.Move != nil {
				return fmt.Errorf("a replica moves: %+v", group.Move)
			}
			first := group.Replicas[0]
			for _, r := range group.Replicas {
				if r.ConfirmOffset != first.ConfirmOffset || r.AppliedIndex != first.AppliedIndex || r.AppliedIndex < r.LastIndex {
					return fmt.Errorf("they differ: %+v", group)
				}
			}
			offsets = append(offsets, first.ConfirmOffset)
		}
		return healthy(s)
	})
	for _, n := range c.Nodes {
		if slices.ContainsFunc(status.Nodes, func(s cluster.NodeStatus) bool { return s.Name == n.Name }) && n.Running() {
			members = append(members, n)
		}
	}
	require.Greater(c.t, len(members), 1, "there is nothing to compare")
	return members, status, offsets
}

func (c *Cluster) stopAll(nodes []*Node) {
	c.t.Helper()
	for _, n := range nodes {
		n.AwaitReady()
	}
	for _, n := range nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range nodes {
		require.NoError(c.t, n.Wait(), "%s after SIGTERM", n.Name)
	}
}

// digests returns the size and hash of each file that replicas must agree on, by relative path.
func (n *Node) digests(group int) map[string]string {
	n.t.Helper()
	files := map[string]string{}
	for _, folder := range []string{"commitlog", "consumequeue"} {
		require.NoError(n.t, filepath.WalkDir(filepath.Join(n.GroupDir(group), folder), func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() && filepath.Ext(path) != ".sum" { // a replica may lack checksums until it is scrubbed
				files[path[len(n.Dir):]], err = digest(path)
			}
			return err
		}))
	}
	return files
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return fmt.Sprintf("%d bytes, %x", size, hash.Sum(nil)), err
}
