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
	latest atomic.Pointer[askedReaders]

	refreshing iosync.Mutex
}

// askedReaders is the outcome of one refresh. It never changes.
type askedReaders struct {
	readersAt
	asked []*Broker
	// missed are those that did not answer.
	missed []*Broker
}

// readersAnswer has those in the groups with some indexes.
type readersAnswer struct {
	Groups  []int
	ByTopic map[string][]string
}

type readersAt struct {
	byTopic map[string][]string
	at      time.Time
}

// AppendReaders appends the consumer groups that have a start on a topic, or an offset on it in any
// group, and the one whose retries it holds. Some may come twice, and some may have been deleted.
// complete is false if the topic is in a group that RefreshReaders could not ask.
func (c *Core) AppendReaders(names []string, topic string) (_ []string, complete bool) {
	if owner, retries := strings.CutPrefix(topic, protocol.RetryTopicPrefix); retries {
		names = append(names, owner)
	}
	for _, g := range c.Groups() {
		names = g.Tables().AppendReaders(names, topic)
	}
	complete = true
	if others := c.readers.latest.Load(); others != nil {
		names = append(names, others.byTopic[topic]...)
		complete = len(others.missed) == 0 || !slices.ContainsFunc(c.Places(topic), func(p Place) bool { return slices.Contains(others.missed, p.Broker) })
	}
	return append(names, c.Metadata.Tables().StartedOn(topic)...), complete
}

// RefreshReaders brings AppendReaders to within a minute of the groups that this node does not hold, as far as they answer.
func (c *Core) RefreshReaders(ctx context.Context) {
	r := &c.readers
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	others := slices.DeleteFunc(slices.Clone(c.Brokers()), func(b *Broker) bool { return b.Local() != nil })
	if last := r.latest.Load(); last != nil && time.Since(last.at) < readersLife && len(last.missed) == 0 && slices.Equal(others, last.asked) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	answers, _ := c.basics.readers.Over(ctx, others, None{}) // they say which groups they cover
	all, missed := map[string][]string{}, slices.Clone(others)
	for _, answer := range answers {
		addReaders(all, answer.ByTopic)
		missed = slices.DeleteFunc(missed, func(b *Broker) bool { return slices.Contains(answer.Groups, b.index) })
	}
	r.latest.Store(&askedReaders{readersAt{all, time.Now()}, others, missed})
}

func addReaders(to, more map[string][]string) {
	for topic, names := range more {
		to[topic] = slices.Compact(slices.Sorted(slices.Values(append(to[topic], names...))))
	}
}

func (c *Core) readersWithoutStart(_ context.Context, groups []*Group, _ None) (readersAnswer, error) {
	all := readersAnswer{ByTopic: map[string][]string{}}
	for _, g := range groups {
		known := g.readers.Load()
		if known == nil || time.Since(known.at) >= readersLife {
			known = &readersAt{g.readersWithoutStart(), time.Now()}
			g.readers.Store(known)
		}
		all.Groups = append(all.Groups, g.Index())
		addReaders(all.ByTopic, known.byTopic)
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
