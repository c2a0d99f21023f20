package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/loop"
	"github.com/raftmq/raftmq/internal/nodeinfo"
	"github.com/raftmq/raftmq/internal/protocol"
)

// Broker is a group as every node knows it, by its broker name. Only a node that holds it also has it as a Group.
type Broker struct {
	Core  *Core
	index int
	name  string

	local   atomic.Pointer[Group]
	holders atomic.Pointer[holders]
	// failing says that the group has failed a probe, and has not answered since. full says that it answers, and has no space.
	probing, failing, full atomic.Bool
}

type holders struct {
	all []string
	// asked are those worth asking, best first.
	asked []string
}

// Index returns the group's position in the cluster, from 0.
func (b *Broker) Index() int { return b.index }

// Name returns the broker name.
func (b *Broker) Name() string { return b.name }

// Local returns the replica with which this node serves the group, or nil.
func (b *Broker) Local() *Group { return b.local.Load() }

// Leader returns the node that leads the group, as far as this one knows, or "".
func (b *Broker) Leader() string { return b.Core.Directory.Leader(b.index) }

// HeldBy reports whether a node is to serve the group.
func (b *Broker) HeldBy(node string) bool { return slices.Contains(b.holders.Load().all, node) }

// Relays returns the nodes to pass the group's requests to, best first. The list must not be changed.
func (b *Broker) Relays() []string { return b.holders.Load().asked }

// Available reports whether the group is worth asking by a request that could go to another.
func (b *Broker) Available() bool {
	return !b.failing.Load() && (b.Local() != nil || len(b.Relays()) > 0)
}

// NoteOutcome takes that of a request. If that was Unavailable, the group is probed, and is not Available while no majority of it answers.
func (b *Broker) NoteOutcome(err error) {
	if err == nil || KindOf(err) != Unavailable || b.probing.Swap(true) {
		return
	}
	go func() {
		defer b.probing.Store(false)
		defer b.failing.Store(false)
		defer b.full.Store(false)
		for ctx := b.Core.tasks.Context(); ctx.Err() == nil && b.Core.BrokerAt(b.index) == b; {
			full, err := b.Core.basics.probe.In(ctx, b, None{})
			if err == nil && !full {
				return
			}
			b.failing.Store(err != nil)
			b.full.Store(full)
			_ = loop.Sleep(ctx, map[bool]time.Duration{false: probeInterval, true: fullProbeInterval}[full])
		}
	}()
}

// How often a group is probed that does not answer, and one that is full, which may last for days.
const (
	probeInterval     = 100 * time.Millisecond
	fullProbeInterval = time.Second
)

// noteHolders prefers the leader, and leaves out those that are down. One that drains or is full is asked only if all are.
func (b *Broker) noteHolders(all []string, peers map[string]nodeinfo.Peer) {
	leader := b.Leader()
	alive := slices.DeleteFunc(slices.Clone(all), func(node string) bool { return !peers[node].Alive })
	fit := slices.DeleteFunc(slices.Clone(alive), func(node string) bool { return peers[node].Draining || peers[node].Full && node != leader })
	if len(fit) == 0 {
		fit = alive
	}
	if at := slices.Index(fit, leader); at > 0 {
		fit[0], fit[at] = fit[at], fit[0]
	}
	b.holders.Store(&holders{all, fit})
}

// IsSystemTopic reports whether the broker made a topic, rather than a user.
func (b *Broker) IsSystemTopic(name string) bool {
	_, owned := OwningGroup(name)
	return owned || slices.Contains(b.StandardTopics(), name) || KindOf(checkOrdinaryTopic(name)) == Forbidden
}

// StandardTopics returns the names of those that clients take for granted in a group.
func (b *Broker) StandardTopics() []string {
	return protocol.StandardTopics(b.Core.Metadata.Roster().ClusterName, b.name)
}

// groupList is the groups at one moment. It never changes.
type groupList struct {
	brokers []*Broker // but for the retired ones
	byIndex []*Broker // nil for a retired one
	groups  []*Group
	// listed says that the metadata lists the topics.
	listed bool
}

// OnBroker has setup called for each group of the cluster, at Start or when the cluster gains it.
func (c *Core) OnBroker(setup func(*Broker)) { c.onBroker = append(c.onBroker, setup) }

// OnGroup has setup called for each group that this node serves, at Start or when it comes to.
func (c *Core) OnGroup(setup func(*Group)) { c.onGroup = append(c.onGroup, setup) }

// followDirectory takes up the groups that the cluster or this node has gained, and releases those that have gone.
func (c *Core) followDirectory() {
	before, served, peers := c.directory.Load(), c.Directory.Groups(), map[string]nodeinfo.Peer{}
	roster := c.Metadata.Roster()
	for _, peer := range c.Members.Peers() {
		peers[peer.Name] = peer
	}
	next := &groupList{byIndex: make([]*Broker, len(roster.Groups)), listed: roster.HasDirectory()}
	var newBrokers []*Broker
	for _, index := range roster.Active() {
		b := c.BrokerAt(index)
		if b == nil {
			b = &Broker{Core: c, index: index, name: roster.Groups[index].Name}
			newBrokers = append(newBrokers, b)
		}
		b.noteHolders(roster.PlacementOf(index).Holders, peers)
		next.brokers, next.byIndex[index] = append(next.brokers, b), b
	}
	var newGroups []*Group
	for _, log := range served {
		b := next.byIndex[log.Index()]
		if b == nil {
			continue
		}
		if g := b.Local(); g == nil || g.GroupLog != log {
			newGroups = append(newGroups, newGroup(b, log))
			next.groups = append(next.groups, newGroups[len(newGroups)-1])
		} else {
			next.groups = append(next.groups, g)
		}
	}
	for _, g := range before.groups {
		if !slices.Contains(next.groups, g) {
			g.Broker.local.Store(nil)
			g.release()
		}
	}
	for _, b := range before.brokers {
		if next.byIndex[b.index] == nil {
			b.noteHolders(nil, nil)
		}
	}
	for _, g := range newGroups {
		g.Broker.local.Store(g)
	}
	c.directory.Store(next)
	for _, g := range newGroups {
		for _, setup := range c.onGroup {
			setup(g)
		}
	}
	for _, b := range newBrokers {
		for _, setup := range c.onBroker {
			setup(b)
		}
	}
}

// Brokers returns the cluster's groups in order.
func (c *Core) Brokers() []*Broker { return c.directory.Load().brokers }

// Groups returns, in order, those that this node serves.
func (c *Core) Groups() []*Group { return c.directory.Load().groups }

// BrokerNamed returns the group of a broker name, or nil.
func (c *Core) BrokerNamed(name string) *Broker {
	if at := slices.IndexFunc(c.Brokers(), func(b *Broker) bool { return b.name == name }); at >= 0 {
		return c.Brokers()[at]
	}
	return nil
}

// BrokerAt returns the group with an index that a client has given, or nil.
func (c *Core) BrokerAt(index int) *Broker {
	if all := c.directory.Load().byIndex; index >= 0 && index < len(all) {
		return all[index]
	}
	return nil
}

// Each runs work on some groups at once, and joins the errors.
func Each[G *Group | *Broker](groups []G, work func(G) error) error {
	if len(groups) == 1 {
		return work(groups[0])
	}
	return errors.Join(loop.Parallel(groups, func(_ int, g G) error { return work(g) })...)
}

// Union returns the groups that are in any of the lists, in order.
func Union(lists ...[]*Broker) []*Broker {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(lists...)), func(a, b *Broker) int { return cmp.Compare(a.index, b.index) }))
}

// basics are the operations that features share.
type basics struct {
	do       Operation[[]byte, []byte]
	probe    Operation[None, bool]
	clock    Operation[None, int64]
	topic    Operation[string, *fsm.Topic]
	putTopic Operation[fsm.Topic, None]
	delete   Operation[*fsm.DeleteTopic, None]
	send     Operation[*relayedSend, *relayedReceipt]
	readers  Gathering[None, readersAnswer]
}

func (c *Core) defineBasics() {
	c.basics = basics{
		do: Define(c, "do", func(_ context.Context, g *Group, command []byte) (result []byte, _ error) {
			outcome := make(chan error, 1)
			g.Propose(command, func(data []byte, err error) {
				result = data
				outcome <- g.unavailable(err)
			})
			err := <-outcome
			return result, err
		}).Once(),
		probe: Define(c, "probe", func(ctx context.Context, g *Group, _ None) (full bool, _ error) {
			return g.CheckSpace() != nil, g.Refresh(ctx)
		}),
		clock: Define(c, "clock", func(ctx context.Context, g *Group, _ None) (int64, error) {
			err := g.RefreshClock(ctx)
			return g.Tables().Now(), err
		}),
		topic: Define(c, "topic", func(ctx context.Context, g *Group, name string) (*fsm.Topic, error) {
			err := g.Refresh(ctx)
			if topic, exists := g.Tables().Topic(name); exists {
				return &topic, err
			}
			return nil, err
		}),
		putTopic: Define(c, "topic/put", func(ctx context.Context, g *Group, topic fsm.Topic) (None, error) {
			return None{}, g.PutTopic(ctx, topic.Name, func(stored *fsm.Topic) error {
				*stored = topic
				return nil
			})
		}),
		delete:  Define(c, "topic/delete", deleteTopic),
		send:    Define(c, "send", serveRelayedSend).Once(),
		readers: DefineGathering(c, "readers", c.readersWithoutStart),
	}
}

// Do is Group.Do on any node, for a command whose result is not needed.
func (b *Broker) Do(ctx context.Context, command fsm.Command) error {
	if g := b.Local(); g != nil {
		return g.Do(command, nil)
	}
	result, err := b.Core.basics.do.In(ctx, b, fsm.Encode(command))
	if err != nil {
		return err
	}
	return fsm.DecodeResult(result, nil)
}

// RefreshClock is Group.RefreshClock on any node, and returns the log's clock.
func (b *Broker) RefreshClock(ctx context.Context) (int64, error) {
	return b.Core.basics.clock.In(ctx, b, None{})
}
