package core

import (
	"github.com/raftmq/raftmq/fsm"
	"github.com/raftmq/raftmq/internal/notation"
)

// outlastsCluster reports whether a topic asks to be kept longer than the cluster's retention.
func (c *Core) outlastsCluster(topic fsm.Topic) bool {
	general := c.Settings().Retention
	return general > 0 && topic.Retention > general
}

// withLongestRetention gives a topic that is new to a group the longer retention that it has in another.
// A shorter one is not passed on, since a replica that is behind may show that of a deleted namesake.
func (c *Core) withLongestRetention(topic fsm.Topic) fsm.Topic {
	for _, g := range c.Groups() {
		if other, _ := g.Tables().Topic(topic.Name); c.outlastsCluster(other) {
			topic.Retention = max(topic.Retention, other.Retention)
		}
	}
	return topic
}

// checkRetention refuses to lengthen a topic's life beyond the cluster's retention at feature level 1,
// where a leader of the release before would delete the messages all the same.
func (c *Core) checkRetention(topic fsm.Topic) error {
	if c.Metadata.Roster().Level >= topicSettingsLevel || !c.outlastsCluster(topic) ||
		topic.Retention <= c.withLongestRetention(fsm.Topic{Name: topic.Name}).Retention {
		return nil
	}
	return Conflict.Errorf("topic %q asks for a longer retention than the cluster's %s: %w",
		topic.Name, notation.FormatDuration(c.Settings().Retention), fsm.ErrLevelTooLow)
}
