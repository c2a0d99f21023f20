package admin

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

func (a *API) listConsumerGroups(r *request) (any, error) {
	if err := a.refresh(r.ctx); err != nil {
		return nil, err
	}
	settings := slices.DeleteFunc(a.core.Metadata.Tables().ConsumerGroups(), func(g fsm.ConsumerGroup) bool { return g.Name == core.ToolsGroup })
	slices.SortFunc(settings, func(a, b fsm.ConsumerGroup) int { return cmp.Compare(a.Name, b.Name) })
	tallies, consumerGroups := a.tally(r.ctx, settings, false), []api.ConsumerGroup{}
	for _, consumerGroup := range settings {
		described := a.describe(consumerGroup, tallies[consumerGroup.Name])
		described.MemberList = nil
		consumerGroups = append(consumerGroups, described)
	}
	return consumerGroups, nil
}

// existingConsumerGroup refreshes the replicas.
func (a *API) existingConsumerGroup(r *request) (fsm.ConsumerGroup, error) {
	if err := cmp.Or(core.CheckGroupName(r.name), a.refresh(r.ctx)); err != nil {
		return fsm.ConsumerGroup{}, err
	}
	consumerGroup, exists := a.core.Metadata.Tables().ConsumerGroup(r.name)
	if !exists {
		return consumerGroup, core.NoConsumerGroup.Errorf("consumer group %q does not exist", r.name)
	}
	return consumerGroup, nil
}

func (a *API) describeConsumerGroup(r *request) (any, error) {
	consumerGroup, err := a.existingConsumerGroup(r)
	if err != nil {
		return nil, err
	}
	described := a.describe(consumerGroup, a.tally(r.ctx, []fsm.ConsumerGroup{consumerGroup}, true)[r.name])
	described.Settings, described.Starts = groupSettings(consumerGroup), a.startsOf(r.name)
	return described, nil
}

func (a *API) describe(settings fsm.ConsumerGroup, t tally) api.ConsumerGroup {
	metadata := a.core.Metadata.Tables()
	consumption := metadata.Consumption(settings.Name)
	consumerGroup := api.ConsumerGroup{Name: settings.Name, Broadcasting: consumption.Model == protocol.Broadcasting, Lag: t.lag, Positions: t.positions}
	members := metadata.Members(fsm.ClientGroup{Name: settings.Name})
	consumerGroup.MemberList = listMembers(members)
	topics := slices.AppendSeq(t.topics, maps.Keys(consumption.Subscriptions))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, topic := range topics {
		for _, g := range a.core.Groups() {
			consumerGroup.ConsumedPerSecond += a.stats.Rise(g, stats.Key{Figure: stats.Delivered, Topic: topic, ConsumerGroup: consumerGroup.Name}, stats.Minute).PerSecond
		}
	}
	if consumerGroup.Topics = slices.DeleteFunc(topics, core.IsRetryTopic); consumerGroup.Topics == nil {
		consumerGroup.Topics = []string{}
	}
	consumerGroup.Members, consumerGroup.DeadLetters = len(consumerGroup.MemberList), stats.DeadLetters(a.core, consumerGroup.Name)
	consumerGroup.WaitingRetries = stats.WaitingRetries(a.core, consumerGroup.Name)
	consumerGroup.Warnings = append(warnings(settings, consumerGroup, t, a.core.Clock.Now()), a.memberWarnings(settings.Name, members)...)
	return consumerGroup
}

func (a *API) deleteConsumerGroup(r *request) (any, error) {
	if _, err := a.existingConsumerGroup(r); err != nil {
		return nil, err
	}
	if members := a.core.Metadata.Tables().Members(fsm.ClientGroup{Name: r.name}); len(members) > 0 {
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
	order := reset.Request{ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: body.Topic, ConsumerGroup: r.name, Queue: core.AnyQueue}, Time: reset.End}
	if !body.Time.IsZero() {
		order.Time = max(0, body.Time.UnixMilli())
	}
	var positions []api.Position
	lags := a.newLagReader(r.ctx, fsm.ConsumerGroup{Name: r.name})
	for _, broker := range topic.Brokers {
		g := a.group(broker)
		moved, err := a.resets.Reset(r.ctx, g, &order)
		if err != nil {
			return nil, err
		}
		for _, p := range moved {
			positions = append(positions, lags.describe(stats.Position{
				In: g, ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: body.Topic, ConsumerGroup: r.name, Queue: p.Queue},
				Bounds: g.Store().Bounds(body.Topic, p.Queue), Offset: p.Offset, Flights: fsm.Inflight{Next: p.Offset},
			}))
		}
	}
	return positions, nil
}
