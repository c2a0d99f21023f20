package store

// Extent sums up every queue that a topic has ever used.
type Extent struct {
	// Topic tells a topic from an earlier one of its name.
	Topic TopicID
	// Stored counts the messages that it has ever had, and Held those that it still has.
	Stored, Held int64
}

// Extent returns zero for a topic that does not exist.
func (s *Reader) Extent(topic string) (e Extent) {
	s.topics.mu.RLock()
	defer s.topics.mu.RUnlock()
	if t := s.topics.byName[topic]; t != nil {
		e.Topic = t.id
		for _, q := range t.queues {
			bounds := q.bounds()
			e.Stored, e.Held = e.Stored+int64(bounds.Max), e.Held+int64(bounds.Max-bounds.Min)
		}
	}
	return e
}
