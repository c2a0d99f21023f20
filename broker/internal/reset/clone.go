package reset

import (
	"cmp"
	"context"
	"slices"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

// Clone resets one consumer group to where another is in a group: on one topic, or for "" on all.
// Unless formerToo is set, all leaves out the topics that the other's live members no longer read.
func Clone(ctx context.Context, g *core.Group, from, to, only string, formerToo bool) error {
	metadata := g.Core.Metadata
	if err := cmp.Or(core.CheckGroupName(from), metadata.Refresh(ctx), g.RefreshQueues(ctx)); err != nil {
		return err
	}
	topics := append(g.Tables().TopicsOf(from), metadata.Tables().StartedTopics(from)...)
	if live := metadata.Tables().Consumption(from).Subscriptions; len(live) > 0 && !formerToo {
		topics = slices.DeleteFunc(topics, func(name string) bool { _, read := live[name]; return !read })
	}
	if only != "" {
		topics = []string{only}
	}
	slices.Sort(topics)
	for _, name := range slices.Compact(topics) {
		command := &fsm.ResetOffsets{Topic: name, ConsumerGroup: to}
		topic, _ := g.Tables().Topic(name)
		for queue := range topic.Queues() {
			offset, known, err := g.Position(ctx, fsm.ConsumerGroupQueue{Topic: name, ConsumerGroup: from, Queue: queue})
			if err != nil {
				return err
			}
			if known {
				command.Targets = append(command.Targets, fsm.Position{Queue: queue, Offset: offset})
			}
		}
		if len(command.Targets) == 0 {
			continue
		}
		if err := g.Do(command, nil); err != nil {
			return err
		}
	}
	return nil
}
