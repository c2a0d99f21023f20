package admin

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
)

const (
	// overdue is how long a message may wait for a member before its queue draws a warning.
	// Clients commit every five seconds, and take up to 20 to rebalance.
	overdue = 30 * time.Second
	// maxWaitReads bounds the messages that one answer reads to learn how long they have waited.
	maxWaitReads = 5000
)

// tally sums up a consumer group's positions.
type tally struct {
	topics []string // those that it reads, sorted
	lag    int64
	// late counts the queues in which a message is overdue, and oldest is the one that has waited longest.
	late   int
	oldest *api.Position
	// positions are kept only on request.
	positions []api.Position
}

func (t *tally) add(p api.Position, now time.Time) {
	t.lag += p.Lag
	if !p.WaitingSince.IsZero() && now.Sub(p.WaitingSince) >= overdue {
		if t.late++; t.oldest == nil || p.WaitingSince.Before(t.oldest.WaitingSince) {
			t.oldest = new(p)
		}
	}
}

func (a *Admin) tally(ctx context.Context, consumerGroups []fsm.ConsumerGroup, keepPositions bool) map[string]tally {
	tallies, l := map[string]tally{}, a.newLagReader(ctx, consumerGroups...)
	for _, topic := range stats.TopicNames(a.core) {
		for consumerGroup, positions := range l.scan.Topic(topic, a.core.Groups()...) {
			t := tallies[consumerGroup]
			if !positions[0].Unsubscribed {
				t.topics = append(t.topics, topic)
			}
			for _, p := range positions {
				position := l.describe(p)
				if t.add(position, l.now); keepPositions {
					t.positions = append(t.positions, position)
				}
			}
			tallies[consumerGroup] = t
		}
	}
	return tallies
}

// lagReader describes positions for one answer.
type lagReader struct {
	ctx   context.Context
	scan  *stats.Scan
	now   time.Time
	reads int
}

func (a *Admin) newLagReader(ctx context.Context, consumerGroups ...fsm.ConsumerGroup) *lagReader {
	return &lagReader{ctx: ctx, scan: stats.NewScan(ctx, a.core, consumerGroups...), now: a.core.Clock.Now()}
}

// describe counts a popped message as waiting only from when it became visible again.
func (l *lagReader) describe(p stats.Position) api.Position {
	backlog := l.scan.Backlog(p)
	position := api.Position{
		Topic: p.Topic, Queue: queueOf(p.In, p.Queue, p.Bounds), Offset: int64(p.Offset),
		Lag: backlog.Lag, InFlight: backlog.Lag - backlog.Unread, Unsubscribed: p.Unsubscribed,
	}
	if backlog.Unread > 0 && l.reads < maxWaitReads && l.ctx.Err() == nil {
		l.reads++
		if stored, err := p.In.StoreTimeIn(l.ctx, p.Topic, p.Queue, backlog.First); err == nil { // or it has just expired
			position.WaitingOffset, position.WaitingSince = new(int64(backlog.First)), time.UnixMilli(stored)
		}
	}
	if visible := time.UnixMilli(p.Inflight.Visible); position.InFlight > 0 && visible.Before(cmp.Or(position.WaitingSince, l.now)) {
		position.WaitingOffset, position.WaitingSince = new(int64(p.Inflight.Soonest)), visible
	}
	return position
}

func warnings(settings fsm.ConsumerGroup, consumerGroup api.ConsumerGroup, t tally, now time.Time) []string {
	all := []string{}
	warn := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	switch {
	case !settings.MayConsume:
		warn("consuming is switched off (consumeEnable)")
	case consumerGroup.Members == 0 && consumerGroup.Lag > 0:
		warn("no member is online, and messages wait")
	case t.late > 0:
		p := t.oldest
		warn("stuck or behind in %s: offset %d of %s %s/%d has waited %s", english.Plural(t.late, "queue", ""),
			*p.WaitingOffset, p.Topic, p.Broker, p.Queue.Queue, now.Sub(p.WaitingSince).Round(time.Second))
	}
	if consumerGroup.DeadLetters > 0 {
		warn("%s to look at", english.Plural(int(consumerGroup.DeadLetters), "dead letter", ""))
	}
	return all
}
