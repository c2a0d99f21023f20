package core

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/raftmq/raftmq/internal/iosync"
	"github.com/raftmq/raftmq/internal/protocol"
)

// readersLife is how long a node goes by what it has learnt of the readers in the groups that it does not hold.
const readersLife = 30 * time.Second

// otherReaders are, by topic, the consumer groups that have an offset in such a group and no start in the
// metadata. Few have: those that commit without ever subscribing, or did so before starts were kept.
type otherReaders struct {
	byTopic atomic.Pointer[map[string][]string]

	refreshing iosync.Mutex
	refreshed  time.Time
	asked      []*Broker
}

type readersAt struct {
	byTopic map[string][]string
	at      time.Time
}

// AppendReaders appends the consumer groups that have a start on a topic, or an offset on it in any
// group, and the one whose retries it holds. Some may come twice, and some may have been deleted.
func (c *Core) AppendReaders(names []string, topic string) []string {
	if owner, retries := strings.CutPrefix(topic, protocol.RetryTopicPrefix); retries {
		names = append(names, owner)
	}
	for _, g := range c.Groups() {
		names = g.Tables().AppendReaders(names, topic)
	}
	if others := c.readers.byTopic.Load(); others != nil {
		names = append(names, (*others)[topic]...)
	}
	return append(names, c.Metadata.Tables().StartedOn(topic)...)
}

// RefreshReaders brings AppendReaders to within a minute of the groups that this node does not hold.
func (c *Core) RefreshReaders(ctx context.Context) error {
	r := &c.readers
	if c.HoldsAll() {
		r.byTopic.Store(nil)
		return nil
	}
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	others := slices.DeleteFunc(slices.Clone(c.Brokers()), func(b *Broker) bool { return b.Local() != nil })
	if time.Since(r.refreshed) < readersLife && r.byTopic.Load() != nil && slices.Equal(others, r.asked) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	answers, err := c.basics.readers.Over(ctx, others, None{})
	if err != nil {
		return err
	}
	all := map[string][]string{}
	for _, answer := range answers {
		addReaders(all, answer)
	}
	r.refreshed, r.asked = time.Now(), others
	r.byTopic.Store(&all)
	return nil
}

func addReaders(to, more map[string][]string) {
	for topic, names := range more {
		to[topic] = slices.Compact(slices.Sorted(slices.Values(append(to[topic], names...))))
	}
}

func (c *Core) readersWithoutStart(_ context.Context, groups []*Group, _ None) (map[string][]string, error) {
	all := map[string][]string{}
	for _, g := range groups {
		known := g.readers.Load()
		if known == nil || time.Since(known.at) >= readersLife {
			known = &readersAt{g.readersWithoutStart(), time.Now()}
			g.readers.Store(known)
		}
		addReaders(all, known.byTopic)
	}
	return all, nil
}

func (g *Group) readersWithoutStart() map[string][]string {
	byTopic := map[string][]string{}
	for _, topic := range g.Tables().Topics() {
		names := slices.DeleteFunc(g.Tables().AppendReaders(nil, topic.Name), func(name string) bool {
			_, started := g.Core.Metadata.Tables().Start(topic.Name, name)
			return started || topic.Name == protocol.RetryTopicPrefix+name
		})
		if len(names) > 0 {
			byTopic[topic.Name] = names
		}
	}
	return byTopic
}
