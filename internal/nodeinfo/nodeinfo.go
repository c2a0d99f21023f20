// Package nodeinfo holds the plain data that a node and the broker on it tell each other.
package nodeinfo

import (
	"context"
	"time"
)

// Peer is a member of the cluster.
type Peer struct {
	Name string
	// Alive is gossip's opinion, which lags by a few seconds.
	Alive bool
	// Draining says that clients and leaders should go elsewhere: it is draining, leaving or impaired.
	Draining bool
	// Full says that its disk is below its reserve. While a majority has room, it falls behind.
	Full bool
	// Meta is its cluster.Config.Meta, as last seen; nil if this run of the node has never seen it.
	Meta []byte
}

// Membership is the newest roster that a node knows, as far as the cluster's settings depend on it.
type Membership struct {
	ClusterID    string
	Level        int
	SegmentBytes int64
	Names        []string
	// Running has, for each member that gossip shows, the highest feature level of its binary.
	Running map[string]int
}

// Dissent is a flag of one node that the cluster does not follow.
type Dissent struct {
	Setting string `json:"setting"`
	Node    string `json:"node"`    // the node's value
	Cluster string `json:"cluster"` // the value in force
}

// ReplicaStats is what a node knows of its replica without asking another.
type ReplicaStats struct {
	Term   uint64
	Failed bool
	// Behind has, on the leader, how many entries each other node lacks.
	Behind map[string]uint64
}

// Space says what keeps a group's CommitLog from shrinking.
type Space struct {
	Bytes int64 `json:"bytes"`
	// Holders are the few that hold most, largest first.
	Holders []Holder `json:"holders,omitempty"`
}

// Holder is a topic, or with no Topic the delayed messages and undecided transactions.
type Holder struct {
	Topic string `json:"topic,omitempty"`
	// Bytes reach from the segment of its oldest message to the CommitLog's end. Holders overlap.
	Bytes    int64     `json:"bytes"`
	Messages int64     `json:"messages"`
	Oldest   time.Time `json:"oldest,omitzero"`
	// Retention is the one that applies to the topic.
	Retention string `json:"retention,omitempty"`
	// Unread says that the oldest message will outlast Retention, because ConsumerGroup has yet to read
	// it, or because the topic has no consumer group. Overdue says that it has.
	Unread        bool   `json:"unread,omitempty"`
	ConsumerGroup string `json:"consumerGroup,omitempty"`
	Overdue       bool   `json:"overdue,omitempty"`
}

// Dropped counts the unread messages that a node, while it led, has removed for lack of disk space
// since it started.
type Dropped struct {
	Messages int64     `json:"messages"`
	Last     time.Time `json:"last"`
}

// Retention is what removes a group's old messages. Either method may return nil.
type Retention interface {
	Space(context.Context) *Space
	Dropped() *Dropped
}
