package admin

import (
	"cmp"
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
	positions, groups := a.positions(func(string) bool { return true }), []api.ConsumerGroup{}
	for _, group := range settings {
		described := a.describe(group, positions[group.Name])
		described.MemberList, described.Positions = nil, nil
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
	return a.describe(group, a.positions(func(name string) bool { return name == r.name })[r.name]), nil
}

func (a *API) positions(wanted func(group string) bool) map[string][]api.Position {
	all, reads := map[string][]api.Position{}, 0
	for _, g := range a.core.Groups() {
		for _, p := range stats.Positions(g) {
			if !wanted(p.Group) {
				continue
			}
			position := api.Position{Topic: p.Topic, Queue: queueOf(g, p.Queue, p.Bounds), Offset: int64(p.Offset), Lag: p.Lag()}
			if p.Lag() > 0 && reads < maxWaitReads {
				reads++
				if next, err := g.RecordIn(p.Topic, p.Queue, p.Offset); err == nil { // or it has just expired
					position.WaitingSince = time.UnixMilli(next.StoreTime())
				}
			}
			all[p.Group] = append(all[p.Group], position)
		}
	}
	return all
}

func (a *API) describe(settings fsm.ConsumerGroup, positions []api.Position) api.ConsumerGroup {
	first := a.core.First().FSM()
	consumption := first.Consumption(settings.Name)
	slices.SortFunc(positions, func(a, b api.Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Queue.Queue, b.Queue.Queue))
	})
	group := api.ConsumerGroup{Name: settings.Name, Broadcasting: consumption.Model == protocol.Broadcasting, Positions: positions, Topics: []string{}}
	for _, member := range first.Members(fsm.Party{Name: settings.Name}) {
		conn := member.Connection()
		group.MemberList = append(group.MemberList, api.Member{
			Client: member.Client, Address: conn.Address, Language: conn.Language, Nodes: slices.Sorted(maps.Keys(member.Nodes)),
		})
	}
	topics := slices.Collect(maps.Keys(consumption.Subscriptions))
	for _, p := range positions {
		topics, group.Lag = append(topics, p.Topic), group.Lag+p.Lag
	}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		for _, g := range a.core.Groups() {
			group.ConsumedPerSecond += a.stats.Rise(g, stats.Key{Topic: topic, Group: group.Name}, stats.Minute).PerSecond
		}
		if !core.IsRetryTopic(topic) {
			group.Topics = append(group.Topics, topic)
		}
	}
	group.Members, group.DeadLetters = len(group.MemberList), a.waiting(group.Name)
	group.Warnings = warnings(settings, group, time.Now())
	return group
}

func warnings(settings fsm.ConsumerGroup, group api.ConsumerGroup, now time.Time) []string {
	all := []string{}
	warn := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	late := slices.DeleteFunc(slices.Clone(group.Positions), func(p api.Position) bool {
		return p.WaitingSince.IsZero() || now.Sub(p.WaitingSince) < overdue
	})
	switch {
	case !settings.MayConsume:
		warn("consuming is switched off (consumeEnable)")
	case group.Members == 0 && group.Lag > 0:
		warn("no member is online, and messages wait")
	case len(late) > 0:
		p := slices.MinFunc(late, func(a, b api.Position) int { return a.WaitingSince.Compare(b.WaitingSince) })
		warn("stuck or behind in %s: offset %d of %s %s/%d has waited %s", english.Plural(len(late), "queue", ""),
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
