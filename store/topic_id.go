package store

// TopicID returns a topic's id, which no namesake before or after it has.
func (s *Reader) TopicID(name string) (TopicID, bool) {
	s.topics.mu.RLock()
	defer s.topics.mu.RUnlock()
	if t := s.topics.byName[name]; t != nil {
		return t.id, true
	}
	return 0, false
}
