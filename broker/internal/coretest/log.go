package coretest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/store"
)

// The failures that a Log can be given.
var (
	// ErrNoLeader fails proposals and reads, and commits nothing.
	ErrNoLeader = errors.New("the group has no leader")
	// ErrAnswerLost fails proposals that have been committed.
	ErrAnswerLost = errors.New("the leader's answer was lost")
)

// Log commits each command as an entry of its own, in the order of the proposals. Every replica
// that does not Lag has applied it by the time that it is answered.
type Log struct {
	// Full makes the disks of this group refuse messages.
	Full atomic.Bool

	cluster  *Cluster
	name     string
	index    int
	replicas map[*Node]*replica

	// unlisted has the topics that the directory may have wrong.
	unlisted sync.Map

	queueMu sync.Mutex
	last    chan struct{} // closed when the latest proposal has been answered

	mu      iosync.Mutex
	entries []entry
	loses   bool // the next command
	failure error
}

type entry struct {
	stamp   int64
	command []byte
}

func newLog(t *testing.T, c *Cluster, name string, index int) *Log {
	l := &Log{cluster: c, name: name, index: index, replicas: map[*Node]*replica{}, last: make(chan struct{})}
	close(l.last)
	for _, n := range c.Nodes {
		f, err := fsm.Open(store.Options{Dir: t.TempDir(), SegmentBytes: c.roster.Load().SegmentBytes, KeyIndex: true}, nil)
		require.NoError(t, err)
		l.replicas[n] = &replica{log: l, node: n, fsm: f}
		t.Cleanup(func() {
			l.Fail(ErrNoLeader)
			synctest.Wait()
			require.NoError(t, f.Close())
		})
	}
	return l
}

// Fail gives the log ErrNoLeader or ErrAnswerLost, or with nil mends it.
func (l *Log) Fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	go l.cluster.list()
}

// leader is the cluster's if that holds the group, and else its first holder.
func (l *Log) leader() *Node {
	leader := l.cluster.leader.Load()
	if p := l.cluster.roster.Load().PlacementOf(l.index); l.index != fsm.MetadataIndex && !p.Serves(leader.name) {
		return l.cluster.Nodes[slices.IndexFunc(l.cluster.Nodes, func(n *Node) bool { return n.name == p.Holders[0] })]
	}
	return leader
}

// LoseNext fails the next command with ErrNoLeader.
func (l *Log) LoseNext() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loses = true
}

// Stall holds back all proposals and reads until resume is called.
func (l *Log) Stall() (resume func()) {
	resumed := make(chan struct{})
	l.inTurn(func() { <-resumed })
	return func() { close(resumed) }
}

// Lag has a follower apply nothing until it is next refreshed.
func (l *Log) Lag(n *Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replicas[n].lags = true
}

// commit has the replicas that wait for the entry catch up too.
func (l *Log) commit(command []byte, waiting ...*replica) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.failure, ErrNoLeader) {
		return nil, l.failure
	}
	if l.loses && len(command) > 0 {
		l.loses = false
		return nil, ErrNoLeader
	}
	if fsm.LevelOf(command) > l.cluster.roster.Load().Level {
		return nil, fsm.ErrLevelTooLow
	}
	l.entries = append(l.entries, entry{l.cluster.now().UnixMilli(), slices.Clone(command)})
	result, err := l.apply(waiting...)
	if err != nil || len(command) == 0 {
		return nil, err
	}
	return result, l.failure
}

func (l *Log) read(r *replica) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.failure, ErrNoLeader) {
		return l.failure
	}
	_, err := l.apply(r)
	return err
}

// apply returns the result of the last entry. The replicas that wait for it cease to lag.
func (l *Log) apply(waiting ...*replica) (result []byte, _ error) {
	for _, r := range waiting {
		r.lags = false
	}
	for _, r := range l.replicas {
		for ; (!r.lags || r.IsLeader()) && r.applied < len(l.entries); r.applied++ {
			e := l.entries[r.applied]
			results, err := r.fsm.Apply(e.stamp, [][]byte{e.command})
			if err != nil {
				return nil, err
			}
			result = results[0]
		}
	}
	return result, nil
}

// inTurn runs a step in the background, after those that were queued before.
func (l *Log) inTurn(step func()) <-chan struct{} {
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	before, done := l.last, make(chan struct{})
	l.last = done
	go func() {
		defer close(done)
		<-before
		step()
	}()
	return done
}

// replica is a core.RaftLog.
type replica struct {
	log       *Log
	node      *Node
	fsm       *fsm.FSM
	retention nodeinfo.Retention // set before the node starts
	// These are under the log's mu.
	applied int
	lags    bool
}

func (r *replica) Propose(command []byte, done func([]byte, error)) {
	r.log.inTurn(func() { done(r.log.commit(command)) })
}

func (r *replica) AwaitReadIndex(context.Context) (err error) {
	<-r.log.inTurn(func() { err = r.log.read(r) })
	return err
}

func (r *replica) AwaitProposals(context.Context) error {
	<-r.log.inTurn(func() {})
	return nil
}

func (r *replica) Barrier(context.Context) (err error) {
	<-r.log.inTurn(func() { _, err = r.log.commit(nil, r) })
	return err
}

func (r *replica) Name() string           { return r.log.name }
func (r *replica) IsLeader() bool         { return r.log.leader() == r.node }
func (*replica) MayCommit(err error) bool { return errors.Is(err, ErrAnswerLost) }
func (*replica) WhenOpened(opened func()) { opened() }

type group struct{ *replica }

func (l *Log) groupOn(n *Node) core.GroupLog { return group{l.replicas[n]} }

func (g group) Index() int                        { return g.log.index }
func (g group) Tables() fsm.GroupView             { return g.fsm.GroupView }
func (g group) Leader() (string, bool)            { return g.log.leader().name, true }
func (group) Stats() nodeinfo.ReplicaStats        { return nodeinfo.ReplicaStats{} }
func (g group) SetRetention(r nodeinfo.Retention) { g.retention = r }

func (g group) ClockAhead() time.Duration {
	return max(time.UnixMilli(g.fsm.Now()).Sub(g.log.cluster.now()), 0)
}

// Retention returns what retention reports of the group on a node.
func (l *Log) Retention(n *Node) nodeinfo.Retention { return l.replicas[n].retention }

type metadata struct{ *replica }

func (l *Log) metadataOn(n *Node) core.MetadataLog { return metadata{l.replicas[n]} }

func (m metadata) Tables() fsm.MetadataView   { return m.fsm.MetadataView }
func (m metadata) Roster() fsm.Roster         { return *m.log.cluster.roster.Load() }
func (metadata) RestoredAt() int64            { return 0 }
func (metadata) Stats() nodeinfo.ReplicaStats { return nodeinfo.ReplicaStats{} }
func (metadata) HasLeader() bool              { return true }
func (metadata) Reaches(string) bool          { return true }
