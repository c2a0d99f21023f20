package admin

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/assignment"
	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/broker/internal/reset"
	"github.com/raftmq/raftmq/broker/internal/stats"
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/api"
	"github.com/raftmq/raftmq/internal/protocol"
)

// ConsumerGroups sums up each consumer group.
func (a *Admin) ConsumerGroups() ([]api.ConsumerGroup, error) {
	if err := a.Refresh(); err != nil {
		return nil, err
	}
	settings := slices.DeleteFunc(a.core.Metadata.Tables().ConsumerGroups(), func(g fsm.ConsumerGroup) bool { return g.Name == core.ToolsGroup })
	slices.SortFunc(settings, func(a, b fsm.ConsumerGroup) int { return cmp.Compare(a.Name, b.Name) })
	tallies, consumerGroups := a.tally(a.ctx, settings, false), []api.ConsumerGroup{}
	for _, consumerGroup := range settings {
		described := a.describe(consumerGroup, tallies[consumerGroup.Name])
		described.MemberList = nil
		consumerGroups = append(consumerGroups, described)
	}
	return consumerGroups, nil
}

// existingConsumerGroup refreshes the replicas.
func (a *Admin) existingConsumerGroup(name string) (fsm.ConsumerGroup, error) {
	if err := cmp.Or(core.CheckGroupName(name), a.Refresh()); err != nil {
		return fsm.ConsumerGroup{}, err
	}
	return a.storedConsumerGroup(name)
}

// ConsumerGroupSettings needs only the metadata to be in reach.
func (a *Admin) ConsumerGroupSettings(name string) (fsm.ConsumerGroup, error) {
	if _, err := a.Metadata(); err != nil {
		return fsm.ConsumerGroup{}, err
	}
	return a.storedConsumerGroup(name)
}

func (a *Admin) storedConsumerGroup(name string) (fsm.ConsumerGroup, error) {
	consumerGroup, exists := a.core.Metadata.Tables().ConsumerGroup(name)
	if !exists {
		return consumerGroup, core.NoConsumerGroup.Errorf("consumer group %.127q does not exist", name)
	}
	return consumerGroup, nil
}

// ConsumerGroup also gives its settings, members and positions.
func (a *Admin) ConsumerGroup(name string) (api.ConsumerGroup, error) {
	consumerGroup, err := a.existingConsumerGroup(name)
	if err != nil {
		return api.ConsumerGroup{}, err
	}
	described := a.describe(consumerGroup, a.tally(a.ctx, []fsm.ConsumerGroup{consumerGroup}, true)[name])
	described.Settings, described.Starts = consumerGroupSettings(consumerGroup), a.startsOf(name)
	return described, nil
}

func (a *Admin) describe(settings fsm.ConsumerGroup, t tally) api.ConsumerGroup {
	metadata := a.core.Metadata.Tables()
	consumption := metadata.Consumption(settings.Name)
	consumerGroup := api.ConsumerGroup{Name: settings.Name, Broadcasting: consumption.Broadcasts(), Lag: t.lag, Positions: t.positions}
	members := metadata.Members(fsm.ClientGroup{Name: settings.Name})
	consumerGroup.MemberList = listMembers(members)
	topics := slices.AppendSeq(t.topics, maps.Keys(consumption.Subscriptions))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	for _, topic := range topics {
		for _, g := range a.core.Groups() {
			consumerGroup.ConsumedPerSecond += a.Stats.Rise(g, stats.Key{Figure: stats.Delivered, Topic: topic, ConsumerGroup: consumerGroup.Name}, stats.Minute).PerSecond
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

// DeleteConsumerGroup removes one that has no members, with its retries, dead letters and offsets.
func (a *Admin) DeleteConsumerGroup(name string) error {
	if _, err := a.existingConsumerGroup(name); err != nil {
		return err
	}
	if members := a.core.Metadata.Tables().Members(fsm.ClientGroup{Name: name}); len(members) > 0 {
		return core.Conflict.Errorf("consumer group %q has members online, such as %q; stop them first", name, members[0].Client)
	}
	// The group itself goes last, so that the request can be repeated after a failure.
	err := a.core.EachGroup(func(g *core.Group) error {
		return errors.Join(g.DeleteTopic(protocol.RetryTopicPrefix+name), g.DeleteTopic(protocol.DeadLetterPrefix+name),
			g.Do(&fsm.EraseProgress{ConsumerGroup: name}, nil))
	})
	if err != nil {
		return err
	}
	return a.core.DeleteConsumerGroup(name, false)
}

// Reset moves a consumer group to a time in all of a topic's queues.
func (a *Admin) Reset(name string, body api.Reset) ([]api.Position, error) {
	topic, err := a.existingTopic(body.Topic)
	if err != nil {
		return nil, err
	}
	order := reset.Request{ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: body.Topic, ConsumerGroup: name, Queue: core.AnyQueue}, Time: reset.End}
	if !body.Time.IsZero() {
		order.Time = max(0, body.Time.UnixMilli())
	}
	var positions []api.Position
	lags := a.newLagReader(a.ctx, fsm.ConsumerGroup{Name: name})
	for _, broker := range topic.Brokers {
		g := a.core.GroupNamed(broker)
		moved, err := reset.Reset(a.ctx, g, &order)
		if err != nil {
			return nil, err
		}
		for _, p := range moved {
			positions = append(positions, lags.describe(stats.Position{
				In: g, ConsumerGroupQueue: fsm.ConsumerGroupQueue{Topic: body.Topic, ConsumerGroup: name, Queue: p.Queue},
				Bounds: g.Store().Bounds(body.Topic, p.Queue), Offset: p.Offset, Inflight: fsm.Inflight{Next: p.Offset},
			}))
		}
	}
	return positions, nil
}

// ResetHere resets offsets in the group alone, and returns them.
func (a *Admin) ResetHere(request *reset.Request) ([]fsm.Position, error) {
	return reset.Reset(a.ctx, a.group, request)
}

// CloneOffsets is reset.Clone in the group.
func (a *Admin) CloneOffsets(from, to, only string, formerToo bool) error {
	if _, err := a.core.ConsumerGroup(a.ctx, to); err != nil {
		return err
	}
	return reset.Clone(a.ctx, a.group, from, to, only, formerToo)
}

// SetPopMode has a consumer group pop a topic, or pull it.
func (a *Admin) SetPopMode(mode *fsm.SetPopMode) error {
	return assignment.SetMode(a.ctx, a.group, mode)
}

// DeleteConsumerGroupSettings leaves the consumer group's topics, and its offsets unless asked to.
func (a *Admin) DeleteConsumerGroupSettings(name string, eraseProgress bool) error {
	return a.core.DeleteConsumerGroup(name, eraseProgress)
}
