package store

// ForgetEntries makes the next reads go to the queues' files.
func (s *Reader) ForgetEntries() { s.blocks.Purge() }
