package broker

import (
	"fmt"
	"math"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

func (t Topic) settings(defaultQueues int32) fsm.Topic {
	topic := core.NewTopic(t.Name, defaultQueues)
	if t.Queues != 0 {
		topic = core.NewTopic(t.Name, int32(min(t.Queues, math.MaxInt32)))
	}
	topic.Retention = t.Retention
	return topic
}

// declares reports whether a stored topic has those settings of a declared one that a file can name.
func declares(declared, stored fsm.Topic) bool {
	return stored.ReadQueues == declared.ReadQueues && stored.WriteQueues == declared.WriteQueues && stored.Retention == declared.Retention
}

func (b *Broker) checkDeclaredTopics() error {
	for _, declared := range b.config.Topics {
		if err := core.CheckTopic(declared.settings(1)); err != nil {
			return fmt.Errorf("declared topics: %w", err)
		}
	}
	return nil
}

// createDeclaredTopics gives a group the topics that clients take for granted, and the configured
// ones. It changes none that exists, or a node with an old file would undo an operator's work.
func (b *Broker) createDeclaredTopics(g *core.Group) error {
	for _, name := range g.StandardTopics() {
		if topic := core.NewTopic(name, 1); core.CheckTopic(topic) == nil {
			if err := g.EnsureTopic(topic); err != nil {
				return err
			}
		}
	}
	for _, declared := range b.config.Topics {
		topic := declared.settings(b.core.DefaultQueues())
		if stored, exists := g.FSM().Topic(topic.Name); exists && !declares(topic, stored.Asked()) {
			b.config.Logger.Warn("a declared topic exists with other settings, which stay; change it with `raftmq topic update`",
				"group", g.Name(), "topic", topic.Name)
		}
		if err := g.EnsureTopic(topic); err != nil {
			return err
		}
	}
	return nil
}
