package metrics

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/internal/protocol"
)

// maxSeries bounds each metric that has users' names in its labels. The largest values are kept.
const maxSeries = 1000

// addUsers goes topic by topic, so that it never holds every series.
func (o output) addUsers(c *core.Core) {
	var stored, lag, dead, retries largest
	ctx, cancel := context.WithTimeout(context.Background(), stats.ScanTimeout)
	defer cancel()
	scan := stats.ScanAll(ctx, c)
	for _, name := range stats.TopicNames(c) {
		for consumerGroup, positions := range scan.Topic(name, c.Groups()...) {
			if !positions[0].Unsubscribed {
				lag.offer(series{stats.Key{Topic: name, ConsumerGroup: consumerGroup}, scan.Lag(positions)})
			}
		}
		if owner, is := strings.CutPrefix(name, protocol.RetryTopicPrefix); is && scan.Covers(owner) {
			retries.offer(series{stats.Key{ConsumerGroup: owner}, stats.WaitingRetries(c, owner)})
		}
		owner, isDead := strings.CutPrefix(name, protocol.DeadLetterPrefix)
		if isDead && scan.Covers(owner) {
			dead.offer(series{stats.Key{ConsumerGroup: owner}, stats.DeadLetters(c, owner)})
		} else if count := everStored(c, name); !isDead && count > 0 {
			stored.offer(series{stats.Key{Topic: name}, count})
		}
	}
	for _, s := range stored.trim() {
		o.add("raftmq_topic_messages_total", "Messages ever stored in a topic, in the whole cluster.", s.value, "topic", s.Topic)
	}
	for _, s := range lag.trim() {
		o.add("raftmq_consumer_lag_messages", "Messages that a consumer group has yet to commit or acknowledge.", s.value, "topic", s.Topic, "consumer_group", s.ConsumerGroup)
	}
	for _, s := range retries.trim() {
		o.add("raftmq_waiting_retries", "Failed messages whose next attempt is not yet due.", s.value, "consumer_group", s.ConsumerGroup)
	}
	for _, s := range dead.trim() {
		o.add("raftmq_dead_letters", "Dead letters that have not been redriven.", s.value, "consumer_group", s.ConsumerGroup)
	}
}

func everStored(c *core.Core, topic string) (count int64) {
	for _, g := range c.Groups() {
		count += g.Store().Extent(topic).Stored
	}
	return count
}

type series struct {
	stats.Key
	value int64
}

func largerFirst(a, b series) int {
	if a.value != b.value {
		return cmp.Compare(b.value, a.value)
	}
	return cmp.Or(strings.Compare(a.Topic, b.Topic), strings.Compare(a.ConsumerGroup, b.ConsumerGroup))
}

// largest keeps the maxSeries largest of what it is offered, in room for twice as many.
type largest struct {
	kept []series
	full bool // the first maxSeries are sorted
}

func (l *largest) offer(s series) {
	if l.full && largerFirst(s, l.kept[maxSeries-1]) > 0 {
		return
	}
	if l.kept = append(l.kept, s); len(l.kept) == 2*maxSeries {
		l.trim()
	}
}

func (l *largest) trim() []series {
	slices.SortFunc(l.kept, largerFirst)
	if l.full = len(l.kept) >= maxSeries; l.full {
		l.kept = l.kept[:maxSeries]
	}
	return l.kept
}
