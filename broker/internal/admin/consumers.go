package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/retry"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

const (
	// overdue is how long a message may wait for a member before its queue draws a warning.
	// Clients commit every five seconds, and take up to 20 to rebalance.
	overdue = 30 * time.Second
	// maxWaitReads bounds the messages that one answer reads to learn how long they have waited.
	maxWaitReads = 5000
)

func (a *API) listConsumerGroups(r *request) (any, error) {
	if err := a.refresh(r.ctx); err != nil {
		return nil, err
	}
	settings := slices.DeleteFunc(a.core.First().FSM().ConsumerGroups(), func(g fsm.ConsumerGroup) bool { return g.Name == core.ToolsGroup })
	slices.SortFunc(settings, func(a, b fsm.ConsumerGroup) int { return cmp.Compare(a.Name, b.Name) })
	tallies, groups := a.tally(r.ctx, settings, false), []api.ConsumerGroup{}
	for _, group := range settings {
		described := a.describe(group, tallies[group.Name])
		described.MemberList = nil
		groups = append(groups, described)
	}
	return groups, nil
}

// existingConsumerGroup refreshes the replicas.
func (a *API) existingConsumerGroup(r *request) (fsm.ConsumerGroup, error) {
	if err := cmp.Or(core.CheckGroupName(r.name), a.refresh(r.ctx)); err != nil {
		return fsm.ConsumerGroup{}, err
	}
	group, exists := a.core.First().FSM().ConsumerGroup(r.name)
	if !exists {
		return group, core.NoConsumerGroup.Errorf("consumer group %q does not exist", r.name)
	}
	return group, nil
}

func (a *API) describeConsumerGroup(r *request) (any, error) {
	group, err := a.existingConsumerGroup(r)
	if err != nil {
		return nil, err
	}
	return a.describe(group, a.tally(r.ctx, []fsm.ConsumerGroup{group}, true)[r.name]), nil
}

// tally sums up a consumer group's positions.
type tally struct {
	topics []string // sorted
	lag    int64
	// late counts the queues in which a message is overdue, and oldest is the one that has waited longest.
	late   int
	oldest *api.Position
	// positions are kept only on request.
	positions []api.Position
}

func (t *tally) add(p api.Position, now time.Time) {
	if len(t.topics) == 0 || t.topics[len(t.topics)-1] != p.Topic {
		t.topics = append(t.topics, p.Topic)
	}
	t.lag += p.Lag
	if !p.WaitingSince.IsZero() && now.Sub(p.WaitingSince) >= overdue {
		if t.late++; t.oldest == nil || p.WaitingSince.Before(t.oldest.WaitingSince) {
			t.oldest = new(p)
		}
	}
}

func (a *API) tally(ctx context.Context, groups []fsm.ConsumerGroup, keepPositions bool) map[string]tally {
	tallies, survey, reads, now := map[string]tally{}, stats.NewSurvey(a.core, groups), 0, a.core.Node.Now()
	for _, topic := range stats.TopicNames(a.core) {
		for _, g := range a.core.Groups() {
			for group, positions := range survey.Topic(g, topic) {
				t := tallies[group]
				for _, p := range positions {
					position := api.Position{Topic: p.Topic, Queue: queueOf(g, p.Queue, p.Bounds), Offset: int64(p.Offset), Lag: p.Lag()}
					if p.Lag() > 0 && reads < maxWaitReads && ctx.Err() == nil {
						reads++
						if stored, err := g.StoreTimeIn(ctx, p.Topic, p.Queue, p.Offset); err == nil { // or it has just expired
							position.WaitingSince = time.UnixMilli(stored)
						}
					}
					if t.add(position, now); keepPositions {
						t.positions = append(t.positions, position)
					}
				}
				tallies[group] = t
			}
		}
	}
	return tallies
}

func (a *API) describe(settings fsm.ConsumerGroup, t tally) api.ConsumerGroup {
	first := a.core.First().FSM()
	consumption := first.Consumption(settings.Name)
	slices.SortFunc(t.positions, func(a, b api.Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Queue.Queue, b.Queue.Queue))
	})
	group := api.ConsumerGroup{Name: settings.Name, Broadcasting: consumption.Model == protocol.Broadcasting, Lag: t.lag, Positions: t.positions}
	members := first.Members(fsm.Party{Name: settings.Name})
	group.MemberList = listMembers(members)
	topics := slices.AppendSeq(t.topics, maps.Keys(consumption.Subscriptions))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, topic := range topics {
		for _, g := range a.core.Groups() {
			group.ConsumedPerSecond += a.stats.Rise(g, stats.Key{Topic: topic, Group: group.Name}, stats.Minute).PerSecond
		}
	}
	if group.Topics = slices.DeleteFunc(topics, core.IsRetryTopic); group.Topics == nil {
		group.Topics = []string{}
	}
	group.Members, group.DeadLetters = len(group.MemberList), a.waiting(group.Name)
	group.Warnings = append(warnings(settings, group, t, a.core.Node.Now()), a.memberWarnings(settings.Name, members)...)
	return group
}

func warnings(settings fsm.ConsumerGroup, group api.ConsumerGroup, t tally, now time.Time) []string {
	all := []string{}
	warn := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	switch {
	case !settings.MayConsume:
		warn("consuming is switched off (consumeEnable)")
	case group.Members == 0 && group.Lag > 0:
		warn("no member is online, and messages wait")
	case t.late > 0:
		p := t.oldest
		warn("stuck or behind in %s: offset %d of %s %s/%d has waited %s", english.Plural(t.late, "queue", ""),
			p.Offset, p.Topic, p.Broker, p.Queue.Queue, now.Sub(p.WaitingSince).Round(time.Second))
	}
	if group.DeadLetters > 0 {
		warn("%s to look at", english.Plural(int(group.DeadLetters), "dead letter", ""))
	}
	return all
}

func (a *API) deleteConsumerGroup(r *request) (any, error) {
	if _, err := a.existingConsumerGroup(r); err != nil {
		return nil, err
	}
	if members := a.core.First().FSM().Members(fsm.Party{Name: r.name}); len(members) > 0 {
		return nil, core.Conflict.Errorf("consumer group %q has members online, such as %q; stop them first", r.name, members[0].Client)
	}
	// The group itself goes last, so that the request can be repeated after a failure.
	err := a.core.EachGroup(func(g *core.Group) error {
		return errors.Join(g.DeleteTopic(protocol.RetryTopicPrefix+r.name), g.DeleteTopic(protocol.DeadLetterPrefix+r.name),
			g.Do(&fsm.EraseProgress{Group: r.name}, nil))
	})
	if err != nil {
		return nil, err
	}
	return done, a.core.DeleteConsumerGroup(r.name, false)
}

func (a *API) resetConsumerGroup(r *request) (any, error) {
	var body api.Reset
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	topic, err := a.existingTopic(r, body.Topic)
	if err != nil {
		return nil, err
	}
	order := reset.Request{GroupQueue: fsm.GroupQueue{Topic: body.Topic, Group: r.name, Queue: core.AnyQueue}, Time: reset.End}
	if !body.Time.IsZero() {
		order.Time = max(0, body.Time.UnixMilli())
	}
	var positions []api.Position
	for _, broker := range topic.Brokers {
		g := a.group(broker)
		moved, err := a.resets.Reset(r.ctx, g, &order)
		if err != nil {
			return nil, err
		}
		for _, p := range moved {
			queue := queueOf(g, p.Queue, g.Store().Bounds(body.Topic, p.Queue))
			positions = append(positions, api.Position{Topic: body.Topic, Queue: queue, Offset: int64(p.Offset), Lag: queue.MaxOffset - int64(p.Offset)})
		}
	}
	return positions, nil
}

func (a *API) waiting(group string) (count int64) {
	for _, g := range a.core.Groups() {
		from, to := retry.Waiting(g, group)
		count += int64(to - from)
	}
	return count
}
