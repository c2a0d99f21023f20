package coretest

import (
	"errors"

	"github.com/raftmq/raftmq/fsm"
)

// keepListed does what the groups' leaders do for the directory of topics.
func (c *Cluster) keepListed() {
	note := func(l *Log, topic string) {
		l.unlisted.Store(topic, nil)
		go c.list()
	}
	for _, l := range append([]*Log{c.MetadataLog}, c.Logs...) {
		for _, r := range l.replicas {
			r.fsm.Watch(func(event fsm.Event) {
				switch event := event.(type) {
				case fsm.TopicChanged:
					note(l, event.Topic)
				case fsm.ListingChanged:
					note(c.Logs[event.Group], event.Topic)
				}
			})
		}
	}
}

func (c *Cluster) list() {
	c.listing.Lock()
	defer c.listing.Unlock()
	for _, l := range c.Logs {
		for topic := range l.unlisted.Range {
			if l.unlisted.Delete(topic); c.listTopic(l, topic.(string)) != nil {
				l.unlisted.Store(topic, nil) // until the log is mended
				break
			}
		}
	}
}

func (c *Cluster) listTopic(l *Log, topic string) error {
	metadata := c.MetadataLog
	group, directory := l.replicas[l.leader()], metadata.replicas[metadata.leader()]
	if err := errors.Join(l.read(group), metadata.read(directory)); err != nil {
		return err
	}
	create, list := directory.fsm.PlanListing(fsm.Leadership{Group: l.index}, group.fsm.GroupView, []string{topic})
	for _, command := range create {
		return l.commitAside(command)
	}
	if list != nil {
		return metadata.commitAside(list)
	}
	return nil
}

// commitAside meets none of the failures that are meant for a test's own commands, but for ErrNoLeader.
func (l *Log) commitAside(command fsm.Command) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.failure, ErrNoLeader) {
		return l.failure
	}
	l.entries = append(l.entries, entry{l.cluster.now().UnixMilli(), fsm.Encode(command)})
	_, err := l.apply()
	return err
}
