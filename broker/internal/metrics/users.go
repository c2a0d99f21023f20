package metrics

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// maxSeries bounds each metric that has users' names in its labels. The largest values are kept.
	maxSeries = 1000
	// maxPartialSeries is that bound on what one node contributes to sums over several.
	maxPartialSeries = 10 * maxSeries
)

// userSeries are the metrics with users' names, summed over some groups.
type userSeries struct{ Stored, Lag, Retries, Dead []series }

// addUsers adds nothing unless it can sum up every group, since a part would look like a fall.
func (o output) addUsers(s *State) {
	ctx, cancel := context.WithTimeout(context.Background(), stats.ScanTimeout+time.Second)
	defer cancel()
	parts, err := s.users.Over(ctx, s.core.Brokers(), core.None{})
	if err != nil {
		return
	}
	for _, s := range sum(parts, func(u userSeries) []series { return u.Stored }) {
		o.add("raftmq_topic_messages_total", "Messages ever stored in a topic, in the whole cluster.", s.Value, "topic", s.Topic)
	}
	for _, s := range sum(parts, func(u userSeries) []series { return u.Lag }) {
		o.add("raftmq_consumer_lag_messages", "Messages that a consumer group has yet to commit or acknowledge.", s.Value, "topic", s.Topic, "consumer_group", s.ConsumerGroup)
	}
	for _, s := range sum(parts, func(u userSeries) []series { return u.Retries }) {
		o.add("raftmq_waiting_retries", "Failed messages whose next attempt is not yet due.", s.Value, "consumer_group", s.ConsumerGroup)
	}
	for _, s := range sum(parts, func(u userSeries) []series { return u.Dead }) {
		o.add("raftmq_dead_letters", "Dead letters that have not been redriven.", s.Value, "consumer_group", s.ConsumerGroup)
	}
}

func sum(parts []userSeries, metric func(userSeries) []series) []series {
	sums, all := map[stats.Key]int64{}, largest{limit: maxSeries}
	for _, part := range parts {
		for _, s := range metric(part) {
			sums[s.Key] += s.Value
		}
	}
	for key, value := range sums {
		all.offer(series{key, value})
	}
	return all.trim()
}

// readUsers goes topic by topic, so that it never holds every series.
func readUsers(ctx context.Context, groups []*core.Group, _ core.None) (userSeries, error) {
	c, limit := groups[0].Core, maxSeries
	if len(groups) < len(c.Brokers()) {
		limit = maxPartialSeries
	}
	stored, lag, dead, retries := largest{limit: limit}, largest{limit: limit}, largest{limit: limit}, largest{limit: limit}
	ctx, cancel := context.WithTimeout(ctx, stats.ScanTimeout)
	defer cancel()
	scan := stats.ScanAll(ctx, c)
	for _, name := range core.TopicNamesIn(groups) {
		for consumerGroup, positions := range scan.Topic(name, groups...) {
			if !positions[0].Unsubscribed {
				lag.offer(series{stats.Key{Topic: name, ConsumerGroup: consumerGroup}, scan.Lag(positions)})
			}
		}
		if owner, is := strings.CutPrefix(name, protocol.RetryTopicPrefix); is && scan.Covers(owner) {
			retries.offer(series{stats.Key{ConsumerGroup: owner}, stats.WaitingRetries(groups, owner)})
		}
		owner, isDead := strings.CutPrefix(name, protocol.DeadLetterPrefix)
		if isDead && scan.Covers(owner) {
			dead.offer(series{stats.Key{ConsumerGroup: owner}, stats.DeadLetters(groups, owner)})
		} else if count := everStored(groups, name); !isDead && count > 0 {
			stored.offer(series{stats.Key{Topic: name}, count})
		}
	}
	return userSeries{stored.trim(), lag.trim(), retries.trim(), dead.trim()}, nil
}

func everStored(groups []*core.Group, topic string) (count int64) {
	for _, g := range groups {
		count += g.Store().Extent(topic).Stored
	}
	return count
}

type series struct {
	stats.Key
	Value int64
}

func largerFirst(a, b series) int {
	if a.Value != b.Value {
		return cmp.Compare(b.Value, a.Value)
	}
	return cmp.Or(strings.Compare(a.Topic, b.Topic), strings.Compare(a.ConsumerGroup, b.ConsumerGroup))
}

// largest keeps the limit largest of what it is offered, in room for twice as many.
type largest struct {
	limit int
	kept  []series
	full  bool // the first limit are sorted
}

func (l *largest) offer(s series) {
	if l.full && largerFirst(s, l.kept[l.limit-1]) > 0 {
		return
	}
	if l.kept = append(l.kept, s); len(l.kept) == 2*l.limit {
		l.trim()
	}
}

func (l *largest) trim() []series {
	slices.SortFunc(l.kept, largerFirst)
	if l.full = len(l.kept) >= l.limit; l.full {
		l.kept = l.kept[:l.limit]
	}
	return l.kept
}
