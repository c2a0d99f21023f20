// Package coretest runs core and the features on real FSMs and stores, under testing/synctest, so that
// holds, expiry and timers take no time. A list of entries in memory stands in for Raft.
package coretest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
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
	"github.com/raftmq/raftmq/internal/settings"
)

// Config describes a cluster. The zero value is one node with one group, at the highest feature level.
// One that begins below that keeps its metadata in the first group.
type Config struct {
	Nodes, Groups, Level int
	// SegmentBytes is 16 MiB unless set.
	SegmentBytes int64
	// Replicas, unless 0, is how many nodes hold each group: the first group is on n1 and up, the second on n2 and up.
	Replicas int
	// Settings changes the defaults, in which topics and consumer groups are created on first use.
	Settings func(*settings.Values)
	// Serve adds features to each node's Core, before it starts.
	Serve func(*core.Core)
}

// Cluster is some nodes, named n1 and up. It embeds the first, which leads every group that it holds until Elect.
type Cluster struct {
	*Node
	Nodes []*Node
	// Logs are the groups', and MetadataLog is the metadata's.
	Logs        []*Log
	MetadataLog *Log
	// Full makes the disks refuse messages.
	Full atomic.Bool
	// LosesRelayed loses the answer to the next operation that is relayed.
	LosesRelayed atomic.Bool
	// Shortfall is how many bytes the disks lack, and ClockError how many nanoseconds every clock is ahead.
	Shortfall, ClockError atomic.Int64
	// ShortageDelay is how many nanoseconds old the Shortfall is when a node hears of it.
	ShortageDelay atomic.Int64

	leader atomic.Pointer[Node]
	roster atomic.Pointer[fsm.Roster]

	listing iosync.Mutex

	mu       sync.Mutex
	changed  chan struct{}
	handlers map[[2]string]handler // by node and service
}

type handler = func(ctx context.Context, from string, request []byte) ([]byte, error)

// Node is one node's Core. It embeds the first group that it holds.
type Node struct {
	*core.Group
	// Down makes the other nodes see this one as dead, and fails their calls to it.
	Down atomic.Bool

	t       *testing.T
	cluster *Cluster
	name    string
}

// Run runs a test on a new cluster, in a synctest bubble.
func Run(t *testing.T, config Config, test func(*testing.T, *Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, start(t, config)) })
}

func start(t *testing.T, config Config) *Cluster {
	c := &Cluster{changed: make(chan struct{}), handlers: map[[2]string]handler{}}
	c.roster.Store(&fsm.Roster{ClusterID: "first", ClusterName: "DefaultCluster", Level: 1, SegmentBytes: cmp.Or(config.SegmentBytes, 16<<20)})
	for i := range max(config.Nodes, 1) {
		c.Nodes = append(c.Nodes, &Node{t: t, cluster: c, name: fmt.Sprint("n", i+1)})
	}
	c.Node = c.Nodes[0]
	c.leader.Store(c.Node)
	roster, placed := c.roster.Load(), cmp.Or(config.Level, fsm.Level) >= fsm.PlacementLevel
	for _, n := range c.Nodes {
		roster.Nodes = append(roster.Nodes, fsm.RosterNode{Name: n.name})
	}
	for i := range max(config.Groups, 1) {
		group := fsm.RosterGroup{Name: fmt.Sprintf("broker-%c", 'a'+i)}
		for k := range cmp.Or(config.Replicas, len(c.Nodes)) {
			group.Placement.Holders = append(group.Placement.Holders, c.Nodes[(i+k)%len(c.Nodes)].name)
		}
		roster.Groups, c.Logs = append(roster.Groups, group), append(c.Logs, newLog(t, c, group.Name, i))
	}
	if c.MetadataLog = c.Logs[0]; placed {
		roster.Metadata.Name = fsm.MetadataName
		c.MetadataLog = newLog(t, c, fsm.MetadataName, fsm.MetadataIndex)
		c.keepListed()
	}
	c.Upgrade(cmp.Or(config.Level, fsm.Level))

	values := settings.Defaults()
	values.AutoCreateTopics, values.AutoCreateGroups = true, true
	if config.Settings != nil {
		config.Settings(&values)
	}
	for _, n := range c.Nodes {
		h := &host{Node: n}
		node := core.New(c.MetadataLog.metadataOn(n), h, core.Environment{
			NodeName: n.name, Clock: h, Network: h, Members: h, Disk: h, Capacity: h, Health: h,
		}, slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", n.name))
		if node.SetSettings(core.Settings{Values: values}); config.Serve != nil {
			config.Serve(node)
		}
		node.Start()
		node.OpenToRelays()
		t.Cleanup(node.Close)
		n.Group = node.Groups()[0]
	}
	return c
}

// Elect makes a node the leader of every group that it holds.
func (c *Cluster) Elect(n *Node) {
	c.leader.Store(n)
	c.Announce()
}

// Announce has the nodes notice a change, such as of Down.
func (c *Cluster) Announce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// Move gives a group other holders at once.
func (c *Cluster) Move(group int, holders ...*Node) {
	roster := c.roster.Load().Clone()
	roster.Groups[group].Placement.Holders = nil
	for _, n := range holders {
		roster.Groups[group].Placement.Holders = append(roster.Groups[group].Placement.Holders, n.name)
	}
	c.roster.Store(&roster)
	c.Announce()
	synctest.Wait()
}

// Upgrade raises the feature level.
func (c *Cluster) Upgrade(level int) {
	roster := *c.roster.Load()
	roster.Level = level
	c.roster.Store(&roster)
	for _, l := range append([]*Log{c.MetadataLog}, c.Logs...) {
		_, err := l.commit(fsm.Encode(&fsm.RaiseLevel{To: level}))
		require.NoError(c.t, err)
	}
}

// ChangeID gives the cluster a new id, as a restore or a recovery does.
func (c *Cluster) ChangeID() {
	roster := *c.roster.Load()
	roster.ClusterID += "+"
	c.roster.Store(&roster)
}

func (c *Cluster) now() time.Time { return time.Now().Add(time.Duration(c.ClockError.Load())) }

// Pass lets some time pass, and whatever then falls due finish.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// host is a node's core.Directory and core.Environment.
type host struct {
	*Node
	dissents atomic.Value
}

func (h *host) Groups() (groups []core.GroupLog) {
	for _, l := range h.cluster.Logs {
		if h.cluster.roster.Load().PlacementOf(l.index).Serves(h.name) {
			groups = append(groups, l.groupOn(h.Node))
		}
	}
	return groups
}

func (h *host) Leader(group int) string { return h.cluster.Logs[group].leader().name }

func (h *host) Changed() <-chan struct{} {
	h.cluster.mu.Lock()
	defer h.cluster.mu.Unlock()
	return h.cluster.changed
}

func (h *host) Handle(service string, serve handler) {
	h.cluster.mu.Lock()
	defer h.cluster.mu.Unlock()
	h.cluster.handlers[[2]string{h.name, service}] = func(ctx context.Context, from string, request []byte) ([]byte, error) {
		if h.Down.Load() {
			return nil, errDown
		}
		return serve(ctx, from, request)
	}
}

func (h *host) Call(ctx context.Context, node, service string, request []byte) ([]byte, error) {
	h.cluster.mu.Lock()
	serve := h.cluster.handlers[[2]string{node, service}]
	h.cluster.mu.Unlock()
	if serve == nil {
		return nil, fmt.Errorf("%s has no service %s", node, service)
	}
	return serve(ctx, h.name, request)
}

var errDown = errors.New("the node is down")

func (h *host) Relay(ctx context.Context, node, service string, request []byte) ([]byte, error) {
	answer, err := h.Call(ctx, node, service, request)
	if err == nil && h.cluster.LosesRelayed.CompareAndSwap(true, false) {
		return nil, ErrAnswerLost
	}
	return answer, err
}

func (*host) MayHaveRun(err error) bool { return !errors.Is(err, errDown) }

// Connections are relayed by the front ends, whose tests have real nodes.
func (*host) DialStream(context.Context, string, int) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
func (*host) HandleStreams(func(int) (func(net.Conn), error)) {}

func (h *host) Shortage(context.Context, int) (bytes int64, groups []int) {
	bytes = h.cluster.Shortfall.Load()
	time.Sleep(time.Duration(h.cluster.ShortageDelay.Load()))
	for _, l := range h.cluster.Logs {
		groups = append(groups, l.index)
	}
	return bytes, groups
}

func (h *host) Peers() (peers []nodeinfo.Peer) {
	for _, n := range h.cluster.Nodes {
		peers = append(peers, nodeinfo.Peer{Name: n.name, Alive: !n.Down.Load()})
	}
	return peers
}

func (h *host) Membership() nodeinfo.Membership {
	roster := h.cluster.roster.Load()
	m := nodeinfo.Membership{ClusterID: roster.ClusterID, Level: roster.Level, SegmentBytes: roster.SegmentBytes, Running: map[string]int{}}
	for _, peer := range h.Peers() {
		if m.Names = append(m.Names, peer.Name); peer.Alive {
			m.Running[peer.Name] = fsm.Level
		}
	}
	return m
}

func (h *host) CheckSpace(group int) error {
	if h.cluster.Full.Load() || h.cluster.Logs[group].Full.Load() {
		return errors.New("the disks are full")
	}
	return nil
}

func (h *host) Dissents() []nodeinfo.Dissent {
	dissents, _ := h.dissents.Load().([]nodeinfo.Dissent)
	return dissents
}

func (h *host) SetDissents(d []nodeinfo.Dissent)   { h.dissents.Store(d) }
func (h *host) Now() time.Time                     { return h.cluster.now() }
func (h *host) Cutoff(age time.Duration) time.Time { return h.Now().Add(-age) }
func (*host) Trusted() bool                        { return true }
func (*host) CutOff() bool                         { return false }
func (*host) Usage() (free, size int64, err error) { return 1 << 39, 1 << 40, nil }
func (*host) Reserve() int64                       { return 0 }
func (*host) Behind() (time.Time, error)           { return time.Time{}, nil }
func (*host) Stuck() bool                          { return false }
func (*host) Hangs() bool                          { return false }
func (*host) HasSpaceToDeliver(int) bool           { return true }
func (*host) HasSpaceToCopy(int, int) bool         { return true }
func (*host) Impairment() error                    { return nil }
