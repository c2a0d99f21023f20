package fsm

import "slices"

// From level 2 on, every queue that holds a message is among its topic's ReadQueues. Those that
// nobody asked for are counted in Topic.Draining, and go when their messages have expired.

// Asked returns the settings as they were given, without the queues that are draining.
func (t Topic) Asked() Topic {
	t.ReadQueues, t.Draining = t.ReadQueues-t.Draining, 0
	return t
}

// withReadable returns the settings with at least so many readable queues.
func (t Topic) withReadable(queues int32) Topic {
	t = t.Asked()
	t.Draining = max(queues-t.ReadQueues, 0)
	t.ReadQueues += t.Draining
	return t
}

// keepReadable gives a topic the queues that were asked for, and at least so many.
func (s *state) keepReadable(topic Topic, queues int32) {
	if kept := topic.withReadable(queues); kept != topic && s.at(level2) {
		s.topics[topic.Name] = kept
		s.emit(TopicChanged{topic.Name})
	}
}

// fitQueues makes a topic's readable queues those that were asked for or are in use.
func (s *state) fitQueues(topic Topic) { s.keepReadable(topic, s.store.QueuesInUse(topic.Name)) }

func (t *topicTable) convert(s *state, level int) {
	if level == level2 {
		for _, topic := range *t {
			s.fitQueues(topic)
		}
		s.trimmed()
	}
}

// A trimmer is a table with rows that go when the messages that they are about have expired.
type trimmer interface{ trim(s *state) }

// trimmed follows a move of the queues' minimums.
func (s *state) trimmed() {
	if s.at(level2) {
		eachTable(s, func(table trimmer) { table.trim(s) })
	}
}

func (t *topicTable) trim(s *state) {
	var leaving []string
	for _, topic := range *t {
		if topic.Draining > 0 {
			s.fitQueues(topic)
		}
		if topic.Leaving {
			leaving = append(leaving, topic.Name)
		}
	}
	slices.Sort(leaving)
	for _, name := range leaving {
		_, _ = (&DeleteTopic{Name: name, IfEmpty: true}).apply(s) // or at a later trim
	}
}

// QueuesInUse returns how many readable queues a topic needs for all of its messages.
func (v GroupView) QueuesInUse(topic string) int32 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.state.store.QueuesInUse(topic)
}
