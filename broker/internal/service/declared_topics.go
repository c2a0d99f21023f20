package service

import (
	"fmt"
	"math"
	"time"

	"github.com/raftmq/raftmq/broker/internal/core"
	"github.com/raftmq/raftmq/fsm"
)

// Topic declares a topic.
type Topic struct {
	Name string
	// Queues is the count in each group; 0 means as many as an auto-created topic gets.
	Queues int
	// Retention, unless 0, is how long the topic's messages are kept, in place of the cluster's time.
	Retention time.Duration
}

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

func (s *Set) checkDeclaredTopics() error {
	for _, declared := range s.config.Topics {
		if err := core.CheckTopic(declared.settings(1)); err != nil {
			return fmt.Errorf("declared topics: %w", err)
		}
	}
	return nil
}

// createDeclaredTopics gives a group the topics that clients take for granted, and the configured
// ones. It changes none that exists, or a node with an old file would undo an operator's work.
func (s *Set) createDeclaredTopics(g *core.Group) error {
	for _, name := range g.StandardTopics() {
		if topic := core.NewTopic(name, 1); core.CheckTopic(topic) == nil {
			if err := g.EnsureTopic(topic); err != nil {
				return err
			}
		}
	}
	for _, declared := range s.config.Topics {
		topic := declared.settings(s.core.DefaultQueues())
		if stored, exists := g.Tables().Topic(topic.Name); exists && !declares(topic, stored.Asked()) {
			s.core.Logger.Warn("a declared topic exists with other settings, which stay; change it with `raftmq topic update`",
				"group", g.Name(), "topic", topic.Name)
		}
		if err := g.EnsureTopic(topic); err != nil {
			return err
		}
	}
	return nil
}
